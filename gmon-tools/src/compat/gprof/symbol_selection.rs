//! Selects the symbols that gprof's listings use.
//!
//! Even symbols that are never printed take index numbers, so equal output needs exactly GNU
//! gprof's set. That omits most clones and Rust symbols, and attributes their cost to the preceding
//! symbol. They are added here, but only if they have samples or calls.

use super::nm::ObjectMap;
use super::options::Options;
use super::table::Symbol;
use crate::elf::executable::{CodeSymbol, Executable};
use crate::formats::gmon::Gmon;
use rustc_hash::FxHashMap;
use std::cell::LazyCell;

/// The symbols, in the file's order.
pub fn select_symbols(
    executable: &Executable,
    profiles: &[Gmon],
    objects: Option<&ObjectMap>,
    options: &Options,
) -> Vec<Symbol> {
    let profiled = LazyCell::new(|| list_profiled_addresses(profiles));
    let is_profiled = |symbol: &CodeSymbol| {
        let first = profiled.partition_point(|&address| address < symbol.address);
        profiled.get(first).is_some_and(|address| symbol.get_range().contains(address))
    };
    let same_name_symbols = LazyCell::new(|| index_by_name(&executable.symbols));
    let convert = |(index, elf): (usize, &CodeSymbol)| {
        let is_gnu_omitted = !is_accepted_by_gnu(executable, elf);
        let is_function = elf.is_function;
        if (elf.is_local && (options.no_static || (options.only_functions && !is_function)))
            || (is_gnu_omitted && !(is_function && objects.is_none() && is_profiled(elf)))
        {
            return None;
        }
        let object = objects.and_then(|objects| objects.find_entry(&elf.name));
        if object.is_some_and(|object| !object.is_first_in_file) {
            return None;
        }
        let parent = elf.name.split_once(".cold").filter(|_| is_gnu_omitted);
        let parent = parent.and_then(|(name, _)| same_name_symbols.get(name));
        Some(Symbol {
            name: object.map_or(&elf.name, |object| &object.file).clone(),
            address: elf.address,
            end: elf.get_range().end,
            is_function,
            is_static: elf.is_local,
            is_object_file: object.is_some(),
            is_gnu_omitted,
            // A file's local symbols are contiguous, so the nearest same-name symbol is the right
            // one.
            part_of: (parent.and_then(|indices| indices.iter().min_by_key(|p| p.abs_diff(index))))
                .map(|&parent| executable.symbols[parent].address),
            ..Symbol::default()
        })
    };
    executable.symbols.iter().enumerate().filter_map(convert).collect()
}

/// One name for all the code between the exported functions of a stripped library.
pub fn create_unnamed_symbols(executable: &Executable) -> Vec<Symbol> {
    const MAX_PADDING_BYTES: u64 = 15;
    let functions = executable.list_function_ranges();
    let ends = [executable.text.start].into_iter().chain(functions.iter().map(|f| f.end));
    let starts = functions.iter().map(|function| function.start).chain([executable.text.end]);
    let gaps = ends.zip(starts).filter(|&(end, next)| next.saturating_sub(end) > MAX_PADDING_BYTES);
    let mut first = None;
    let symbol = |(address, _)| Symbol {
        name: "<unnamed>".into(),
        address,
        is_function: true,
        is_gnu_omitted: true,
        part_of: Some(*first.get_or_insert(address)),
        ..Symbol::default()
    };
    gaps.map(symbol).collect()
}

fn index_by_name(symbols: &[CodeSymbol]) -> FxHashMap<&str, Vec<usize>> {
    let mut indices: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (index, symbol) in symbols.iter().enumerate() {
        indices.entry(symbol.name.as_str()).or_default().push(index);
    }
    indices
}

fn list_profiled_addresses(profiles: &[Gmon]) -> Vec<u64> {
    let histograms = profiles.iter().flat_map(|gmon| &gmon.histograms);
    let sampled = histograms.flat_map(|histogram| histogram.list_bins()).map(|(bin, _)| bin.start);
    let arcs = profiles.iter().flat_map(|gmon| &gmon.arcs).flat_map(|arc| [arc.from, arc.to]);
    let mut addresses: Vec<u64> = sampled.chain(arcs).collect();
    addresses.sort_unstable();
    addresses
}

fn is_accepted_by_gnu(executable: &Executable, symbol: &CodeSymbol) -> bool {
    !symbol.is_ifunc
        && (!symbol.is_local || is_local_accepted_by_gnu(executable.list_strings_from(symbol)))
}

/// A local name passes without a `$`, if its dotted suffixes are numbers, `.clone.N` or
/// `.constprop.N`. After such a suffix GNU gprof continues into the next string, which must pass
/// too.
fn is_local_accepted_by_gnu<'a>(strings: impl Iterator<Item = &'a [u8]>) -> bool {
    for name in strings {
        let mut parts = name.split(|&byte| byte == b'.').skip(1).peekable();
        if name.contains(&b'$') {
            return false;
        } else if parts.peek().is_none() {
            break;
        }
        while let Some(part) = parts.next() {
            let number = if matches!(part, b"clone" | b"constprop") { parts.next() } else { None };
            if !number.unwrap_or(part).iter().all(u8::is_ascii_digit) {
                return false;
            }
        }
    }
    true
}
