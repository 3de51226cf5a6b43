//! Source lines for gprof's symbols, and the symbols that `-l` adds.

use super::table::Symbol;
use crate::elf::binaries::SearchPaths;
use crate::elf::executable::Executable;
use crate::model::SourceLine;
use addr2line::gimli::Reader;
use addr2line::{FunctionName, Loader, Location};
use rustc_hash::FxHashSet;
use std::borrow::Cow;
use std::sync::Arc;

pub struct Lines<'a> {
    executable: &'a Executable,
    debug: Loader,
    files: FxHashSet<Arc<str>>,
}

impl<'a> Lines<'a> {
    pub fn open(executable: &'a Executable) -> Option<Self> {
        let file = executable.get_debug_binary();
        let shared = SearchPaths::default().find_supplementary_file(file);
        let debug = Loader::new_with_sup(&file.path, shared).ok()?;
        Some(Self { executable, debug, files: FxHashSet::default() })
    }

    pub fn assign_source_lines(&mut self, symbols: &mut [Symbol]) {
        for symbol in symbols {
            let location = self.debug.find_location(symbol.address).ok().flatten();
            symbol.source =
                location.and_then(|location| intern_source_line(&mut self.files, &location));
        }
    }

    /// A symbol at each address of `.text` where the line or the innermost function changes.
    pub fn create_line_symbols(&mut self) -> Vec<Symbol> {
        let text = &self.executable.text;
        let mut functions: Vec<_> = self.executable.symbols.iter().filter(|s| s.size > 0).collect();
        functions.sort_by_key(|function| function.address);
        functions.dedup_by_key(|function| function.address);
        let find_enclosing_name = |address: u64| {
            let before = functions.partition_point(|function| function.address <= address);
            Some(Cow::from(&functions[before.checked_sub(1)?].name))
        };

        let rows = self.debug.find_location_range(text.start, text.end).into_iter().flatten();
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|&(start, ..)| start);
        let (mut lines, mut scanned) = (Vec::<Symbol>::new(), text.start);
        for (start, length, location) in rows {
            let source = intern_source_line(&mut self.files, &location);
            let row = start.max(scanned)..start.saturating_add(length).min(text.end);
            scanned = scanned.max(row.end);
            // Inlined code can start and end within a row, so every address is queried.
            for address in row.filter(|_| source.is_some()) {
                let function = find_innermost_function(&self.debug, address);
                let name = function
                    .as_ref()
                    .and_then(|it| it.raw_name().ok())
                    .or_else(|| find_enclosing_name(address));
                let is_new = |name: &Cow<'_, str>| {
                    lines.last().is_none_or(|last| last.name != *name || last.source != source)
                };
                if let Some(name) = name.filter(is_new) {
                    let (name, source) = (name.into_owned(), source.clone());
                    lines.push(Symbol { name, address, source, ..Symbol::default() });
                }
            }
        }
        lines
    }
}

fn intern_source_line(files: &mut FxHashSet<Arc<str>>, location: &Location) -> Option<SourceLine> {
    let (name, line) = (location.file?, location.line.filter(|&line| line != 0)?);
    if !files.contains(name) {
        files.insert(name.into());
    }
    Some(SourceLine { file: files.get(name)?.clone(), line })
}

/// The name that the debug information gives, unless the ELF symbol is the better one: outside C,
/// compilers omit the mangled name of a static function.
fn find_innermost_function(debug: &Loader, address: u64) -> Option<FunctionName<impl Reader>> {
    use addr2line::gimli::{DW_LANG_C, DW_LANG_C11, DW_LANG_C17, DW_LANG_C89, DW_LANG_C99};
    let mut frames = debug.find_frames(address).ok()?;
    let function = frames.next().ok()??.function?;
    let c_dialects = [DW_LANG_C, DW_LANG_C89, DW_LANG_C99, DW_LANG_C11, DW_LANG_C17];
    let is_c = function.language.is_some_and(|language| c_dialects.contains(&language));
    let is_better =
        is_c || matches!(frames.next(), Ok(Some(_))) || function.raw_name().ok()?.starts_with("_Z");
    is_better.then_some(function)
}
