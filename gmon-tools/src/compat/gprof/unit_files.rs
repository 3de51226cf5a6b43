//! The source file that GNU gprof's index shows for some static functions of headers.
//!
//! In DWARF 5, it takes the rows before a line table's first choice of file for the compiled
//! file's. Beside a line number that is wrong. In the index it only distinguishes same-name
//! functions, which the compiled file does as well as the header, so there the listings can stay
//! equal.

use super::table::Symbol;
use crate::elf::binaries::Binary;
use addr2line::gimli::{self, EndianSlice, RunTimeEndian};
use object::{Object, ObjectSection};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// Debug information that cannot be read leaves the symbols as they are.
pub fn assign_unit_files(file: &Binary, symbols: &mut [Symbol]) {
    let is_candidate = |symbol: &&mut Symbol| symbol.is_static && symbol.source.is_some();
    let mut candidates = symbols.iter_mut().filter(is_candidate).peekable();
    let Some(Ok(files)) = candidates.peek().map(|_| read_leading_rows(file)) else { return };
    for symbol in candidates {
        symbol.unit_file = files.get(&symbol.address).cloned();
    }
}

/// The compiled file, by the address of each such row.
fn read_leading_rows(file: &Binary) -> gimli::Result<BTreeMap<u64, String>> {
    let elf = file.parse_elf();
    let endian = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let sections = gimli::DwarfSections::load(|id| {
        let data = elf.section_by_name(id.name()).and_then(|s| s.uncompressed_data().ok());
        gimli::Result::Ok(data.unwrap_or(Cow::Borrowed(&[])))
    })?;
    let dwarf = sections.borrow(|section| Reader::new(section, endian));
    let (mut found, mut headers) = (BTreeMap::new(), dwarf.units());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let Some(path) = find_compiled_file(&dwarf, &unit) else { continue };
        let Some(program) = unit.line_program else { continue };
        let (mut rows, mut is_leading) = (program.rows(), true);
        while let Some((_, row)) = rows.next_row()? {
            is_leading = row.end_sequence() || (is_leading && row.file_index() == 1);
            match (row.end_sequence(), is_leading) {
                (true, _) => None,
                (false, true) => found.insert(row.address(), path.clone()),
                (false, false) => found.remove(&row.address()),
            };
        }
    }
    Ok(found)
}

/// File 0 of a DWARF 5 line table, unless file 1 is the same.
fn find_compiled_file(dwarf: &gimli::Dwarf<Reader>, unit: &gimli::Unit<Reader>) -> Option<String> {
    let table = unit.line_program.as_ref()?.header();
    let compiled = table.file(0).filter(|_| table.version() >= 5)?;
    if compiled.path_name() == table.file(1)?.path_name() {
        return None;
    }
    let parts = [compiled.directory(table)?, compiled.path_name()];
    let parts = parts.into_iter().filter_map(|part| dwarf.attr_string(unit, part).ok());
    let parts = unit.comp_dir.into_iter().chain(parts);
    let path: PathBuf = parts.map(|part| part.to_string_lossy().into_owned()).collect();
    Some(path.display().to_string())
}
