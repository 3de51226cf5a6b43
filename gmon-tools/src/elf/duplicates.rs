//! Distinguishes local functions that share a name.

use super::symbol_names::{is_rust, split_clone_suffix, strip_nesting_number};
use super::symbol_table::{Symbol, is_stub};
use rustc_hash::FxHashMap;

/// Qualifies each local function whose name another function of the module has, by symbol index.
///
/// The result depends only on the symbol table, so that `diff` matches functions across runs.
/// `source_files` has the `STT_FILE` name of each local symbol.
pub fn qualify_duplicates(
    symbols: &[Symbol],
    source_files: &[Option<&str>],
) -> FxHashMap<usize, String> {
    let mut functions: Vec<_> = (symbols.iter().enumerate())
        .filter(|(index, symbol)| symbol.owner == *index)
        .filter_map(|(index, symbol)| Some((get_source_name(&symbol.name)?, index)))
        .collect();
    let mut local_counts = FxHashMap::default();
    for &(name, _) in functions.iter().filter(|it| source_files[it.1].is_some()) {
        local_counts.insert(name, 0);
    }
    functions.retain(|(name, _)| local_counts.get_mut(name).map(|count| *count += 1).is_some());
    functions.retain(|&(name, index)| local_counts[name] > 1 && source_files[index].is_some());
    functions.sort_by_key(|&(name, index)| (name, source_files[index], index));
    let mut qualifiers = FxHashMap::default();
    for group in functions.chunk_by(|a, b| a.0 == b.0 && source_files[a.1] == source_files[b.1]) {
        for (ordinal, &(_, index)) in (1..).zip(group) {
            let file =
                source_files[index].and_then(|path| path.rsplit('/').next()).unwrap_or_default();
            let qualifier = match (file, group.len()) {
                ("", _) => format!("#{ordinal}"),
                (_, 1) => file.to_owned(),
                _ => format!("{file} #{ordinal}"),
            };
            qualifiers.insert(index, qualifier);
        }
    }
    qualifiers
}

/// Returns `None` for symbols whose copies are all the same function: stubs, Rust instances, and
/// the local clones that each translation unit makes of an inline C++ function.
fn get_source_name(symbol: &str) -> Option<&str> {
    let (base, suffix) = split_clone_suffix(symbol);
    let is_inline_clone = base.starts_with("_Z")
        && !suffix.is_empty()
        && !base.starts_with("_ZL")
        && !base.contains("_GLOBAL__N_");
    let is_excluded = base.is_empty() || is_stub(base);
    (!is_excluded && !is_inline_clone && !is_rust(base)).then(|| strip_nesting_number(base))
}
