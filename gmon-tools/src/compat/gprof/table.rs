//! The symbols that gprof's listings are about: functions, or with `-l` source lines.

use crate::model::SourceLine;
use rustc_hash::FxHashSet;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Symbol {
    /// The mangled name.
    pub name: String,
    pub address: u64,
    /// Where the next symbol of its kind starts: sizes do not count.
    pub end: u64,
    /// False for labels and source lines.
    pub is_function: bool,
    pub is_static: bool,
    /// With `-R`: it represents a whole object file, and has that file's name.
    pub is_object_file: bool,
    /// A clone or Rust function that GNU gprof omits.
    pub is_gnu_omitted: bool,
    /// For a `.cold` part, the address of its function.
    pub part_of: Option<u64>,
    pub source: Option<SourceLine>,
    /// What the index shows in place of the source's file.
    pub unit_file: Option<String>,
}

#[derive(Default)]
pub struct SymbolTable {
    /// By address, if they came from an executable.
    pub symbols: Vec<Symbol>,
    /// The source files in order of first mention; listings go through them backwards.
    pub files: Vec<Arc<str>>,
    /// The symbols' addresses, stored separately so that a search stays in the cache.
    starts: Vec<u64>,
}

impl SymbolTable {
    pub fn from_unsorted(symbols: Vec<Symbol>) -> Self {
        let mut table = Self::default();
        table.append(symbols);
        table
    }

    /// Sorts the symbols, picks one name for each address, and sets where they end.
    pub fn sort_by_address(symbols: Vec<Symbol>, code_end: u64) -> Self {
        let mut table = Self::from_unsorted(symbols);
        table.symbols.sort_by_key(|symbol| {
            let underscores = symbol.name.bytes().take(2).take_while(|&byte| byte == b'_').count();
            (
                symbol.address,
                symbol.is_gnu_omitted,
                symbol.is_static,
                !symbol.is_function,
                underscores,
            )
        });
        table.drop_aliases();
        let mut next = table.symbols.last().map_or(0, |last| last.end.max(code_end));
        for symbol in table.symbols.iter_mut().rev() {
            symbol.end = std::mem::replace(&mut next, symbol.address);
        }
        table
    }

    /// Splits the functions at `lines`. A function's own symbol represents its first line.
    pub fn split_into_lines(&mut self, lines: Vec<Symbol>, code_end: u64) {
        self.symbols.retain(|symbol| symbol.address < symbol.end);
        self.append(lines);
        self.symbols.sort_by_key(|symbol| symbol.address);
        self.drop_aliases();
        let mut next = code_end;
        for symbol in self.symbols.iter_mut().rev() {
            symbol.part_of = None;
            symbol.end = if symbol.end == 0 { next } else { symbol.end };
            next = symbol.address;
        }
    }

    fn drop_aliases(&mut self) {
        self.symbols.dedup_by_key(|symbol| symbol.address);
        self.starts = self.symbols.iter().map(|symbol| symbol.address).collect();
    }

    fn append(&mut self, symbols: Vec<Symbol>) {
        let mut known: FxHashSet<Arc<str>> = self.files.iter().cloned().collect();
        let files = symbols.iter().filter_map(|symbol| Some(symbol.source.as_ref()?.file.clone()));
        self.files.extend(files.filter(|file| known.insert(file.clone())));
        self.symbols.extend(symbols);
    }

    /// The last symbol that starts at or before the address.
    pub fn find_at_or_before(&self, address: u64) -> Option<usize> {
        self.starts.partition_point(|&start| start <= address).checked_sub(1)
    }

    pub fn find_containing(&self, address: u64) -> Option<usize> {
        self.find_at_or_before(address).filter(|&index| address < self.symbols[index].end)
    }

    /// The symbol to which this one's time and calls are attributed.
    pub fn get_owner(&self, index: usize) -> usize {
        self.symbols[index]
            .part_of
            .and_then(|function| self.find_containing(function))
            .unwrap_or(index)
    }

    /// Where a symbol's share of the samples ends.
    pub fn get_next_start(&self, index: usize) -> u64 {
        self.symbols.get(index + 1).map_or(self.symbols[index].end, |next| next.address)
    }
}

pub fn get_base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
