//! Reads a trace in one pass, accumulating totals for each distinct address.
//!
//! What the numbers mean may show only in the last row, and stdin cannot be read twice, so totals
//! are kept for every cycle mode and one is chosen at the end.

use super::cells::{self, Address, Radix};
use super::code::Code;
use super::csv_reader::{CsvReader, Row};
use super::cycles::{CycleMode, CycleStatistics, RowCycles};
use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::Read;

const ADDRESS: &[&str] =
    &["programaddress", "pc", "programcounter", "pcaddress", "address", "addr"];
const CYCLES: &[&str] = &["cycles", "cycle", "cyclecount", "deltacycles", "timestamp"];
const STATUS: &[&str] = &["tracestatus", "status"];

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub radix: Option<Radix>,
    pub reading: Option<CycleMode>,
    /// Whether the result depends on the cycles. If not, ambiguous cycles are ignored.
    pub needs_cycles: bool,
    pub skip_bad_rows: bool,
}

pub struct Trace {
    pub addresses: BTreeMap<u64, AddressTotals>,
    pub has_status: bool,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Default)]
pub struct AddressTotals {
    pub rows: u64,
    /// From these rows to the ones after them; 0 if the trace has no cycles.
    pub cycles: u64,
    /// How many of the rows stalled.
    pub stalls: u64,
    pub stall_cycles: u64,
    pub longest_stall: u64,
}

impl AddressTotals {
    fn add(&mut self, other: AddressTotals) {
        self.rows += other.rows;
        self.cycles = self.cycles.saturating_add(other.cycles);
        self.stalls += other.stalls;
        self.stall_cycles = self.stall_cycles.saturating_add(other.stall_cycles);
        self.longest_stall = self.longest_stall.max(other.longest_stall);
    }
}

pub fn read_trace(input: impl Read, code: &Code, options: Options) -> Result<Trace> {
    let mut csv_reader = CsvReader::open(input, |row| Columns::from_row(row).is_some())?.context(
        "it has no `Program Address` column; export the trace as CSV with the columns \
         Program Address, Cycles and Trace Status",
    )?;
    let columns = Columns::from_row(&csv_reader.row).context("it has no header")?;
    ensure!(
        columns.cycles.is_some() || !options.needs_cycles,
        "it has no `Cycles` column; without one, use `profile`, or `convert` with --period"
    );
    let mut accumulator =
        Accumulator { columns, needs_cycles: options.needs_cycles, ..Accumulator::default() };
    let (mut bad_rows, mut first_bad_row) = (0, None);
    let mut has_row = !columns.has_header || csv_reader.advance()?;
    while has_row {
        csv_reader.check_data_row()?;
        if let Err(error) = accumulator.add(&csv_reader) {
            let problem = format!("line {}: {error}", csv_reader.get_line_number());
            ensure!(options.skip_bad_rows, "{problem}; fix the row, or give --skip-bad-rows");
            first_bad_row.get_or_insert(problem);
            bad_rows += 1;
        }
        has_row = csv_reader.advance()?;
    }
    let mut trace = accumulator.finish(code, options)?;
    let skipped = |first| format!("bad rows were skipped, {bad_rows} in all; the first is {first}");
    trace.notes.extend(first_bad_row.map(skipped));
    Ok(trace)
}

#[derive(Clone, Copy, Default)]
struct Columns {
    has_header: bool,
    address: usize,
    cycles: Option<usize>,
    status: Option<usize>,
}

impl Columns {
    fn from_row(row: &Row) -> Option<Self> {
        if let Some(address) = row.find_column(ADDRESS) {
            let (cycles, status) = (row.find_column(CYCLES), row.find_column(STATUS));
            return Some(Self { has_header: true, address, cycles, status });
        }
        let starts_with_address = row.get_field(0).starts_with(b"0x")
            && Address::try_parse(row.get_field(0), row.separator).is_some();
        let column = |index| (index < row.len()).then_some(index);
        let columns = Self { has_header: false, address: 0, cycles: column(1), status: column(2) };
        (starts_with_address && row.len() <= 3).then_some(columns)
    }
}

#[derive(Default)]
struct Accumulator {
    columns: Columns,
    needs_cycles: bool,
    has_invalid_cycles: bool,
    indices: FxHashMap<Address, usize>,
    /// For each address, its rows, and its cycles in each cycle mode.
    totals: Vec<(u64, [AddressTotals; 3])>,
    previous: Option<(usize, RowCycles)>,
    evidence: CycleStatistics,
}

impl Accumulator {
    fn add(&mut self, csv_reader: &CsvReader) -> Result<()> {
        let (row, Columns { address, cycles, status, .. }) = (&csv_reader.row, self.columns);
        let status = status.map_or(&[][..], |column| row.get_field(column));
        let is_truncated = cycles.is_some_and(|column| column >= row.len());
        let cycles = cycles.map(|column| row.get_field(column));
        // Markers such as "Pipeline stall" may be on a row without an address.
        let is_marker = row.get_field(address).is_empty() && !status.is_empty();
        if is_marker && cycles.is_none_or(<[u8]>::is_empty) {
            if let Some((_, row_cycles)) = self.previous.as_mut().filter(|_| is_stall(status)) {
                row_cycles.is_marked = true;
                self.evidence.mark_last();
            }
            return Ok(());
        }
        // The gap that ends at a bad row is lost with it.
        let previous = self.end_row();
        let address = match Address::parse(row.get_field(address), row.separator) {
            Err(_) if is_marker => None,
            // Joined exports repeat their header.
            Err(_) if row.find_column(ADDRESS).is_some() => return Ok(()),
            address => Some(address?),
        };
        let cycles =
            cycles.map(|field| cells::parse_count(field, row.separator, "a number of cycles"));
        let cycles = match cycles.transpose() {
            Err(_) if !self.needs_cycles && !is_truncated => {
                self.has_invalid_cycles = true;
                None
            }
            cycles => cycles?,
        };
        let row_cycles = cycles.map(|cycles| RowCycles { cycles, is_marked: is_stall(status) });
        let index =
            address.map(|address| self.count_row(address)).or(previous.map(|(index, _)| index));
        let Some((index, row_cycles)) = index.zip(row_cycles) else { return Ok(()) };

        self.evidence.add(row_cycles, || csv_reader.get_line_number());
        if let Some((before, start)) = previous {
            self.add_gap(before, CycleMode::SincePrevious, start, row_cycles.cycles);
            if let Some(gap) = row_cycles.cycles.checked_sub(start.cycles) {
                self.add_gap(before, CycleMode::Cumulative, start, gap);
            }
        }
        self.previous = Some((index, row_cycles));
        Ok(())
    }

    /// Takes the previous row, which no marker can follow any more.
    fn end_row(&mut self) -> Option<(usize, RowCycles)> {
        let (index, row_cycles) = self.previous.take()?;
        self.add_gap(index, CycleMode::PerRow, row_cycles, row_cycles.cycles);
        Some((index, row_cycles))
    }

    fn count_row(&mut self, address: Address) -> usize {
        let index = *self.indices.entry(address).or_insert_with(|| {
            self.totals.push(Default::default());
            self.totals.len() - 1
        });
        self.totals[index].0 += 1;
        index
    }

    fn add_gap(&mut self, index: usize, reading: CycleMode, start: RowCycles, cycles: u64) {
        let stalled = if self.columns.status.is_some() { start.is_marked } else { cycles > 1 };
        let (stalls, stall_cycles) = if stalled { (1, cycles) } else { (0, 0) };
        let gap =
            AddressTotals { rows: 0, cycles, stalls, stall_cycles, longest_stall: stall_cycles };
        self.totals[index].1[reading as usize].add(gap);
    }

    fn finish(mut self, code: &Code, options: Options) -> Result<Trace> {
        self.end_row();
        ensure!(!self.indices.is_empty(), "it has no rows below its header");
        let mut notes = Vec::new();
        if !self.columns.has_header {
            notes.push("with no header, the columns are taken as address, cycles, status".into());
        }
        let radix = options.radix.map_or_else(|| self.infer_radix(code, &mut notes), Ok)?;
        let reading = match options.needs_cycles {
            true => Some(self.select_cycle_mode(options.reading, &mut notes)?),
            false if self.has_invalid_cycles => None,
            false => self.select_cycle_mode(options.reading, &mut Vec::new()).ok(),
        };
        let mut addresses: BTreeMap<u64, AddressTotals> = BTreeMap::new();
        for (address, &index) in &self.indices {
            let address =
                address.to_value(radix).context("its addresses do not all fit --radix")?;
            let (rows, readings) = self.totals[index];
            let visits = reading.map(|reading| readings[reading as usize]).unwrap_or_default();
            addresses.entry(address).or_default().add(AddressTotals { rows, ..visits });
        }
        Ok(Trace { addresses, has_status: self.columns.status.is_some(), notes })
    }

    fn select_cycle_mode(
        &self,
        given: Option<CycleMode>,
        notes: &mut Vec<String>,
    ) -> Result<CycleMode> {
        let mut inferred = || {
            let (reading, note) = self.evidence.infer_mode()?;
            notes.push(note.into());
            anyhow::Ok(reading)
        };
        let reading = given.map_or_else(&mut inferred, Ok)?;
        if reading == CycleMode::Cumulative && self.evidence.decreases > 0 {
            notes.push(format!(
                "gaps where Cycles decreases are omitted, {} in all",
                self.evidence.decreases
            ));
        }
        if reading != CycleMode::PerRow && self.evidence.ends_in_stall() {
            notes.push("the stall on the last row has no end, and is omitted".into());
        }
        Ok(reading)
    }

    /// The radix of all-digit addresses is inferred from the other addresses, or else from the
    /// functions.
    fn infer_radix(&self, code: &Code, notes: &mut Vec<String>) -> Result<Radix> {
        let ambiguous =
            || self.indices.keys().filter(|address| matches!(address, Address::Digits(10..)));
        if ambiguous().next().is_none()
            || self.indices.keys().any(|a| matches!(a, Address::Bare(_)))
        {
            return Ok(Radix::Hex);
        }
        let fits = |radix| ambiguous().filter_map(|a| a.to_value(radix)).any(|a| code.covers(a));
        let (radix, name) = match (fits(Radix::Hex), fits(Radix::Decimal)) {
            (true, false) => (Radix::Hex, "hexadecimal"),
            (false, true) => (Radix::Decimal, "decimal"),
            _ => bail!(
                "its addresses could be hexadecimal or decimal; \
                 give `--radix hex` or `--radix decimal`"
            ),
        };
        notes.push(format!(
            "addresses are read as {name}, which alone fits the functions; --radix overrides"
        ));
        Ok(radix)
    }
}

/// The field may hold other markers besides.
fn is_stall(status: &[u8]) -> bool {
    const MARK: &[u8] = b"pipeline stall";
    status.windows(MARK.len()).any(|window| window.eq_ignore_ascii_case(MARK))
        || status.eq_ignore_ascii_case(b"stall")
}
