//! Demangles Rust, C++ and Fortran symbols.

use crate::elf::symbol_names::split_clone_suffix;
use crate::elf::symbol_names::{PLT_SUFFIX, is_rust, strip_nesting_number};

/// The name of a Rust symbol without its hash.
pub fn demangle_rust(symbol: &str) -> Option<String> {
    let demangled = rustc_demangle::try_demangle(is_rust(symbol).then_some(symbol)?).ok()?;
    Some(format!("{demangled:#}"))
}

pub fn is_cpp(symbol: &str) -> bool {
    symbol.starts_with("_Z") && !is_rust(symbol)
}

/// gfortran's `__module_MOD_name`, `MAIN__` and, in a Fortran file, `name_` and `inner.0`.
fn demangle_fortran(symbol: &str, in_fortran_file: bool) -> Option<String> {
    if let Some((module, name)) = symbol.strip_prefix("__").and_then(|s| s.split_once("_MOD_")) {
        return Some(format!("{module}::{name}"));
    }
    if let Some(rest) = symbol.strip_prefix("MAIN__") {
        return Some(format!("MAIN{rest}"));
    }
    in_fortran_file.then(|| symbol.strip_suffix('_').map(str::to_owned))?
}

/// The demangled name of a symbol or of any of its clones.
pub fn demangle(symbol: &str, maybe_fortran: bool) -> String {
    if let Some(import) = symbol.strip_suffix(PLT_SUFFIX) {
        return demangle(import, maybe_fortran) + PLT_SUFFIX;
    }
    let (base, _) = split_clone_suffix(symbol);
    let name = demangle_rust(base).or_else(|| super::itanium::demangle_verbose(base));
    match name.or_else(|| demangle_fortran(base, maybe_fortran)) {
        // It calls the ordinary destructor, so one name for both would double the calls.
        Some(name) if base.ends_with("D0Ev") => format!("{name} [deleting]"),
        Some(name) => name,
        None => strip_nesting_number(base).to_owned(),
    }
}

/// The class, namespace or module of a demangled name: `a::B<c::D>` for `void a::B<c::D>::f(int)`.
pub fn extract_scope(name: &str) -> Option<&str> {
    let (mut depth, mut start, mut end) = (0usize, 0, None);
    for (offset, character) in name.char_indices() {
        match character {
            'o' if depth == 0
                && name[offset..].starts_with("operator")
                && name[..offset].ends_with("::") =>
            {
                break;
            }
            '(' if depth == 0 && !name[offset..].starts_with("(anonymous") => break,
            '<' | '(' | '{' | '[' => depth += 1,
            '>' | ')' | '}' | ']' => depth = depth.saturating_sub(1),
            ' ' if depth == 0 => (start, end) = (offset + 1, None),
            ':' if depth == 0 && name[offset..].starts_with("::") => end = Some(offset),
            _ => {}
        }
    }
    end.map(|end| &name[start..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_are_demangled_in_each_language() {
        for (symbol, name) in [
            ("f.constprop.0.isra.0", "f"),
            ("f._omp_fn.0", "f._omp_fn.0"),
            ("_ZN2ns3Box4growEi.cold", "ns::Box::grow(int)"),
            ("_ZN3BoxC1IiEEPKcRKT_", "Box::Box<int>(char const*, int const&)"),
            ("_Z1fI1AISoEEvv", "void f<A<std::basic_ostream<char, std::char_traits<char> > > >()"),
            ("_Z1fSt16ostream_iterator", "f(std::ostream_iterator)"),
            ("_Z1fv@plt", "f()@plt"),
            ("_ZN3BoxD0Ev", "Box::~Box() [deleting]"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
            ("_ZN9a..part.b1f17h0123456789abcdefE", "a::part.b::f"),
            ("__grid_MOD_relax", "grid::relax"),
            ("solve_", "solve"),
            ("inner.0", "inner"),
        ] {
            assert_eq!(demangle(symbol, true), name);
        }
        assert_eq!(demangle("solve_", false), "solve_");
    }

    #[test]
    fn scopes_skip_templates_and_return_types() {
        assert_eq!(extract_scope("std::pair<a::b> a::B<c::D>::f<int>(x::y)"), Some("a::B<c::D>"));
        assert_eq!(extract_scope("A::operator<(A const&)"), Some("A"));
        assert_eq!(extract_scope("(anonymous namespace)::f()"), Some("(anonymous namespace)"));
        assert_eq!(extract_scope("f(a::b)"), None);
    }
}
