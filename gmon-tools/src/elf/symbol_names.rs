//! What the spelling of a symbol says without demangling: clone suffixes, stubs and language.

/// Ends the name of a PLT stub, as in `objdump` and `perf`.
pub const PLT_SUFFIX: &str = "@plt";

/// Splits `f.isra.0` into `f` and `.isra.0`.
///
/// Only suffixes that compilers give to copies and pieces of a function count. Legacy Rust symbols
/// have dots of their own, and `f._omp_fn.0` is a body that users expect to see separately.
pub fn split_clone_suffix(symbol: &str) -> (&str, &str) {
    const CLONE_TAGS: [&str; 11] = [
        "isra",
        "constprop",
        "part",
        "cold",
        "lto_priv",
        "llvm",
        "localalias",
        "clone",
        "specialized",
        "argprom",
        "__uniq",
    ];
    let is_clone_tag =
        |dot: &usize| symbol[dot + 1..].split('.').next().is_some_and(|w| CLONE_TAGS.contains(&w));
    let dots = memchr::memchr_iter(b'.', symbol.as_bytes());
    let start = dots.filter(|&dot| dot > 0 && !symbol[..dot].ends_with('.')).find(is_clone_tag);
    symbol.split_at(start.unwrap_or(symbol.len()))
}

/// Whether the symbol is the rest of a function that gcc split after its first tests.
pub fn is_split_part(symbol: &str) -> bool {
    split_clone_suffix(symbol).1.split('.').any(|word| word == "part")
}

/// Legacy Rust symbols also parse as C++, and some C++ data parses as Rust, so a legacy symbol
/// must have its hash: `17h`, 16 digits and `E`.
pub fn is_rust(symbol: &str) -> bool {
    let is_hash =
        |rest: &[u8]| rest.get(16) == Some(&b'E') && rest[..16].iter().all(u8::is_ascii_hexdigit);
    let has_hash = |at: usize| is_hash(&symbol.as_bytes()[at + 3..]);
    symbol.starts_with("_R")
        || (symbol.starts_with("_ZN")
            && memchr::memmem::rfind_iter(symbol.as_bytes(), "17h").any(has_hash))
}

/// gcc numbers nested functions and contained procedures: `inner.0`.
pub fn strip_nesting_number(symbol: &str) -> &str {
    match symbol.split_once('.') {
        Some((name, number)) if !name.is_empty() && number.parse::<u32>().is_ok() => name,
        _ => symbol,
    }
}
