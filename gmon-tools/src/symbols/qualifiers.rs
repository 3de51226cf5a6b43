//! Suffixes for functions whose name alone is misleading: `hash [table.c]`, `alpha [also omega]`.

use super::names::demangle;
use crate::elf::symbol_table::SymbolTable;

/// The number of folded functions that a name lists.
const MAX_LISTED_ALIASES: usize = 3;

/// The suffix for the function of the symbol at `index`.
///
/// Aliases are listed only if `is_counted`: in a function with hooks they come from identical code
/// folding, whereas system libraries have many that are only alternative names.
pub fn format_qualifiers(table: &SymbolTable, index: usize, is_counted: bool) -> String {
    let mut suffix = table.qualifiers.get(&index).map(|it| format!(" [{it}]")).unwrap_or_default();
    let Some(aliases) = table.aliases.get(&index).filter(|_| is_counted) else { return suffix };
    let own_name = demangle(&table.symbols[index].name, table.has_fortran);
    let mut names: Vec<_> =
        aliases.iter().map(|alias| demangle(alias, table.has_fortran)).collect();
    names.retain(|name| *name != own_name);
    names.sort_unstable();
    names.dedup();
    if names.len() > MAX_LISTED_ALIASES + 1 {
        let omitted_count = names.split_off(MAX_LISTED_ALIASES).len();
        names.push(format!("{omitted_count} more"));
    }
    if !names.is_empty() {
        suffix += &format!(" [also {}]", names.join(", "));
    }
    suffix
}
