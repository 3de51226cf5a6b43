//! A CSV file as spreadsheets save it: any usual separator, with titles and empty rows.

use anyhow::{Result, ensure};
use csv::{ByteRecord, ReaderBuilder, Terminator};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::Read;

/// The first row of the table must lie within this much of the file.
const PREFIX_BYTES: u64 = 1 << 16;
const SEPARATORS: &[u8] = b",;\t|";

pub const MAKE_FUNCTION_LIST: &str = "run `ofd6x --func_info app.out > functions.csv` and give \
    that file to --functions, or give the ELF file to --exe";

pub struct CsvReader<'a> {
    reader: csv::Reader<Box<dyn Read + 'a>>,
    /// The current row; at first, the one that starts the table.
    pub row: Row,
}

#[derive(Clone)]
pub struct Row {
    record: ByteRecord,
    pub separator: u8,
}

impl Row {
    pub fn len(&self) -> usize {
        self.record.len()
    }

    /// Empty beyond the row's end.
    pub fn get_field(&self, column: usize) -> &[u8] {
        let mut field = self.record.get(column).unwrap_or_default();
        // Fixed-width exports pad with NULs.
        while let [rest @ .., 0] = field {
            field = rest;
        }
        field.trim_ascii()
    }

    pub fn get_text(&self, column: usize) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.get_field(column))
    }

    /// Empty, or a line drawn under a header.
    pub fn is_blank(&self) -> bool {
        self.record.as_slice().iter().all(|byte| b"-= \t\r".contains(byte))
    }

    /// The column with the first of these headings, whatever its case, spaces and punctuation.
    pub fn find_column(&self, headings: &[&str]) -> Option<usize> {
        let is = |column: usize, heading: &str| {
            let letters = self.get_field(column).iter().filter(|byte| byte.is_ascii_alphanumeric());
            letters.map(u8::to_ascii_lowercase).eq(heading.bytes())
        };
        headings.iter().find_map(|heading| (0..self.len()).find(|&column| is(column, heading)))
    }

    /// An unclosed quote consumes the rest of the file, including its last newline.
    fn is_unfinished(&self) -> bool {
        self.record.as_slice().ends_with(b"\n")
    }

    fn count_line_breaks(&self) -> u64 {
        self.record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64
    }
}

impl<'a> CsvReader<'a> {
    /// Advances to the first row that `starts_table` accepts under some separator, if there is one.
    pub fn open(input: impl Read + 'a, starts_table: fn(&Row) -> bool) -> Result<Option<Self>> {
        let mut input =
            DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(input);
        let mut prefix = Vec::new();
        input.by_ref().take(PREFIX_BYTES).read_to_end(&mut prefix)?;
        reject_other_formats(&prefix)?;
        let ends_in_cr = !prefix.contains(&b'\n') && prefix.contains(&b'\r');
        let trial = |&separator: &u8| {
            let mut csv_reader = CsvReader::new(&prefix[..], separator, ends_in_cr);
            let found = csv_reader.seek(starts_table).ok()?;
            let (row, columns) = (csv_reader.reader.position().record(), csv_reader.row.len());
            found.then_some((row, std::cmp::Reverse(columns), separator))
        };
        let Some((.., separator)) = SEPARATORS.iter().filter_map(trial).min() else {
            return Ok(None);
        };
        let mut csv_reader =
            CsvReader::new(std::io::Cursor::new(prefix).chain(input), separator, ends_in_cr);
        Ok(csv_reader.seek(starts_table)?.then_some(csv_reader))
    }

    /// With one byte to end every line, even the last, the reader's position gives line numbers.
    fn new(input: impl Read + 'a, separator: u8, ends_in_cr: bool) -> Self {
        let input = input.chain(&b"\n"[..]);
        let input: Box<dyn Read> =
            if ends_in_cr { Box::new(CrAsLf(input)) } else { Box::new(input) };
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(separator)
            .terminator(Terminator::Any(b'\n'))
            .buffer_capacity(1 << 16)
            .from_reader(input);
        Self { reader, row: Row { record: ByteRecord::new(), separator } }
    }

    fn seek(&mut self, predicate: fn(&Row) -> bool) -> Result<bool> {
        while self.reader.read_byte_record(&mut self.row.record)? {
            if predicate(&self.row) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Advances to the next row that is not blank; false at the end.
    pub fn advance(&mut self) -> Result<bool> {
        self.seek(|row| !row.is_blank())
    }

    /// No data field contains a newline, so one that does has an unmatched quote.
    pub fn check_data_row(&self) -> Result<()> {
        let mut bytes = self.row.record.as_slice();
        while let [b'\r', rest @ ..] | [rest @ .., b'\r'] = bytes {
            bytes = rest;
        }
        ensure!(
            !bytes.iter().any(|byte| matches!(byte, b'\n' | b'\r')),
            "line {}: a field contains a newline, as after an unmatched quote; fix that row",
            self.get_line_number()
        );
        Ok(())
    }

    /// The line on which the current row starts.
    pub fn get_line_number(&self) -> u64 {
        let passed = self.row.count_line_breaks() + u64::from(!self.row.is_unfinished());
        self.reader.position().line().saturating_sub(passed)
    }
}

/// For a file whose lines end in a bare CR, which the CSV reader does not count.
struct CrAsLf<R>(R);

impl<R: Read> Read for CrAsLf<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.0.read(buffer)?;
        buffer[..length].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(length)
    }
}

fn reject_other_formats(prefix: &[u8]) -> Result<()> {
    let start = String::from_utf8_lossy(&prefix[..prefix.len().min(200)]);
    let start = start.trim_start();
    ensure!(!prefix.is_empty(), "it is empty");
    ensure!(
        !start.starts_with("<?xml") && !start.starts_with("<ofd"),
        "it is XML, as from `ofd6x -xg`; {MAKE_FUNCTION_LIST}"
    );
    ensure!(!start.starts_with("\x7fELF"), "it is a program and not CSV; give it to --exe");
    ensure!(!start.starts_with("PK\x03\x04"), "it is a workbook; save it as CSV");
    Ok(())
}
