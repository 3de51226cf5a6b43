//! The function table of `ofd6x --func_info` and TI's `func_info.pl`:
//! name, file, start, end (exclusive) and size, with or without a header.

use super::cells::{self, Address, Radix};
use super::csv_reader::{CsvReader, MAKE_FUNCTION_LIST, Row};
use anyhow::{Context, Result, bail, ensure};
use std::io::Read;
use std::ops::Range;

pub struct FunctionEntry {
    pub name: String,
    pub file: String,
    pub addresses: Range<u64>,
}

struct Entry {
    line: u64,
    name: String,
    file: String,
    start: Address,
    end: Address,
    size: Option<u64>,
}

#[derive(Clone, Copy)]
struct Columns {
    name: usize,
    file: Option<usize>,
    start: usize,
    end: usize,
    size: Option<usize>,
}

const DEFAULT_COLUMNS: Columns =
    Columns { name: 0, file: Some(1), start: 2, end: 3, size: Some(4) };

pub fn read_function_list(input: impl Read, radix: Option<Radix>) -> Result<Vec<FunctionEntry>> {
    // One address is enough, so that a first row with an error is reported, not mistaken for a
    // title.
    let starts_table = |row: &Row| {
        let is_hex = |column| row.get_field(column).to_ascii_lowercase().starts_with(b"0x");
        parse_header(row).is_some()
            || parse_entry(row, DEFAULT_COLUMNS, 0).is_ok()
            || (2..row.len()).any(is_hex)
    };
    let mut csv_reader = CsvReader::open(input, starts_table)?.with_context(|| {
        format!("it has no rows of name, file, start, end and size; {MAKE_FUNCTION_LIST}")
    })?;
    let columns = parse_header(&csv_reader.row).unwrap_or(DEFAULT_COLUMNS);
    let has_names = ![Some(columns.start), columns.file].contains(&Some(columns.name));
    ensure!(has_names, "it has no `FunctionName` column; {MAKE_FUNCTION_LIST}");
    let mut entries = Vec::new();
    loop {
        if parse_header(&csv_reader.row).is_none() {
            csv_reader.check_data_row()?;
            let line = csv_reader.get_line_number();
            entries.push(
                parse_entry(&csv_reader.row, columns, line)
                    .with_context(|| format!("line {line}"))?,
            );
        }
        if !csv_reader.advance()? {
            break;
        }
    }
    ensure!(!entries.is_empty(), "it has no rows below its header; {MAKE_FUNCTION_LIST}");
    let radix = choose_radix(&entries, radix)?;
    let listed = |entry: Entry| {
        let addresses = entry.get_range(radix).with_context(|| {
            format!("line {}: `{}` ends before it starts; fix the row", entry.line, entry.name)
        })?;
        Ok(FunctionEntry { name: entry.name, file: entry.file, addresses })
    };
    entries.into_iter().map(listed).collect()
}

fn parse_header(row: &Row) -> Option<Columns> {
    Some(Columns {
        name: row.find_column(&["functionname", "function", "name", "symbol"]).unwrap_or(0),
        file: row.find_column(&["filename", "file"]),
        start: row.find_column(&["pcstartaddr", "startaddress", "startaddr", "start", "lowpc"])?,
        end: row.find_column(&["pcendaddr", "endaddress", "endaddr", "end", "highpc"])?,
        size: row.find_column(&["sizeindec", "size"]),
    })
}

fn parse_entry(row: &Row, columns: Columns, line: u64) -> Result<Entry> {
    ensure!(!row.get_field(columns.name).is_empty(), "the name is missing");
    // An unquoted name with commas takes several fields.
    let filled = (0..row.len()).rfind(|&column| !row.get_field(column).is_empty()).unwrap_or(0);
    let extra = filled.saturating_sub(columns.size.unwrap_or(columns.end));
    let read = |extra: usize| {
        let at = |column: usize| if column > columns.name { column + extra } else { column };
        let text = |column: usize| row.get_text(column).trim_matches('"').to_owned();
        let size =
            columns.size.map(|column| row.get_field(at(column))).filter(|field| !field.is_empty());
        Ok(Entry {
            line,
            name: (columns.name..=columns.name + extra).map(text).collect::<Vec<_>>().join(", "),
            file: columns.file.map(|column| text(at(column))).unwrap_or_default(),
            start: Address::parse(row.get_field(at(columns.start)), row.separator)?,
            end: Address::parse(row.get_field(at(columns.end)), row.separator)?,
            size: size
                .map(|field| cells::parse_count(field, row.separator, "a size"))
                .transpose()?,
        })
    };
    read(0).or_else(|error| read(extra).or(Err(error)))
}

impl Entry {
    /// The size shows whether another tool's table has inclusive ends.
    fn get_range(&self, radix: Radix) -> Option<Range<u64>> {
        let (start, end) = (self.start.to_value(radix)?, self.end.to_value(radix)?);
        let is_inclusive = end.checked_sub(start)?.checked_add(1) == self.size;
        Some(start..end.saturating_add(is_inclusive.into()))
    }
}

/// The radix of all-digit addresses is inferred from the other addresses, or else from the sizes.
fn choose_radix(entries: &[Entry], given: Option<Radix>) -> Result<Radix> {
    let addresses = || entries.iter().flat_map(|entry| [entry.start, entry.end]);
    let is_unambiguous =
        addresses().all(|address| address.to_value(Radix::Hex) == address.to_value(Radix::Decimal));
    if is_unambiguous || addresses().any(|address| address.to_value(Radix::Decimal).is_none()) {
        return Ok(Radix::Hex);
    }
    let size = |entry: &Entry, radix| entry.get_range(radix).map(|range| range.end - range.start);
    let fits = |radix| entries.iter().all(|entry| size(entry, radix) == entry.size);
    match (fits(Radix::Hex), fits(Radix::Decimal), given) {
        (true, false, _) => Ok(Radix::Hex),
        (false, true, _) => Ok(Radix::Decimal),
        (.., Some(radix)) => Ok(radix),
        _ if addresses().any(|address| matches!(address, Address::Bare(_))) => Ok(Radix::Hex),
        _ => bail!(
            "its addresses could be hexadecimal or decimal; give `--radix hex` or `--radix decimal`"
        ),
    }
}
