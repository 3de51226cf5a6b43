//! Searches a module's symbol table for the functions that `--start-at` names.

use callmon_sys::arch;
use callmon_sys::environment::parse;
use core::ops::Range;

/// Calls `visit` with the link-time addresses of each function that a line of `names` matches.
pub fn find_functions(image: &[u8], names: &[u8], mut visit: impl FnMut(Range<u64>)) -> Option<()> {
    let file = elf::ElfBytes::<elf::endian::NativeEndian>::minimal_parse(image).ok()?;
    let (symbols, strings) = file.symbol_table().ok()?.or(file.dynamic_symbol_table().ok()?)?;
    for symbol in symbols.iter().filter(|symbol| symbol.st_symtype() == elf::abi::STT_FUNC) {
        let name = strings.get_raw(symbol.st_name as usize).unwrap_or_default();
        if names.split(|&byte| byte == b'\n').any(|requested| matches_name(name, requested)) {
            let start = arch::get_code_address(symbol.st_value as usize) as u64;
            visit(start..start.saturating_add(symbol.st_size));
        }
    }
    Some(())
}

/// `requested` is a symbol, or a C++ name such as `parse` or `net::Server::run`.
fn matches_name(symbol: &[u8], requested: &[u8]) -> bool {
    let is_symbol =
        symbol.strip_prefix(requested).is_some_and(|rest| matches!(rest, [] | [b'.', ..] | b"_"));
    let mangled = symbol
        .strip_prefix(b"_Z")
        .map(|rest| &rest[rest.iter().take_while(|byte| b"NKL".contains(byte)).count()..]);
    let after_name = requested.split(|&byte| byte == b':').filter(|part| !part.is_empty()).fold(
        mangled,
        |rest, part| {
            let digits = rest?.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let (length, rest) = rest?.split_at(digits);
            rest.strip_prefix(part).filter(|_| parse(length) == Some(part.len()))
        },
    );
    let is_last_component =
        |rest: &[u8]| !symbol.starts_with(b"_ZN") || matches!(rest, [b'E' | b'I' | b'B', ..]);
    !requested.is_empty() && (is_symbol || after_name.is_some_and(is_last_component))
}

#[cfg(test)]
mod tests {
    use super::matches_name;

    #[test]
    fn names_match_clones_and_mangled_symbols_but_not_prefixes() {
        for (symbol, name, expected) in [
            ("parse.constprop.0", "parse", true),
            ("parser", "parse", false),
            ("_ZN3net6Server3runEv", "net::Server::run", true),
            ("_ZN3net6Server3runEv", "net::Server", false),
            ("_Z5parsePKc", "parse", true),
            ("main", "", false),
        ] {
            assert_eq!(
                matches_name(symbol.as_bytes(), name.as_bytes()),
                expected,
                "{symbol} {name}"
            );
        }
    }
}
