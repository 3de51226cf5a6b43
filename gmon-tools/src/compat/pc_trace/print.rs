//! The two reports as text, as JSON, and as CSV that starts with the columns of TI's scripts.

use super::analysis::{FunctionRow, StallRow};
use super::trace::Trace;
use crate::analysis::metric::compute_percent;
use crate::model::{Function, SourceLine};
use crate::output::render::table::{Cell, Columns, Format, escape_csv_formula};
use crate::output::render::text::{Terminal, escape_control_chars};
use crate::output::render::units;
use serde_json::json;
use std::cmp::Reverse;
use std::io::{self, Write};

const UNKNOWN: &str = "UNKNOWN";

#[derive(Clone, Copy)]
pub struct Style {
    pub format: Format,
    pub has_header: bool,
    pub terminal: Terminal,
}

pub fn write_profile(
    out: &mut dyn Write,
    trace: &Trace,
    rows: &[FunctionRow],
    period: Option<u64>,
    style: Style,
) -> io::Result<()> {
    let samples = trace.count_samples();
    if style.format == Format::Csv {
        return write_profile_csv(out, rows, samples, period, style);
    }
    let mut columns = Columns::<FunctionRow>::default();
    columns
        .add("percent", Some("share"), |row| Cell::Percent(compute_percent(row.samples, samples)));
    columns.add("samples", Some("samples"), |row| Cell::Count(row.samples));
    columns.add("estimated_cycles", period.map(|_| "est. cycles"), |row| {
        Cell::or_empty(period, |period| Cell::Count(period.saturating_mul(row.samples)))
    });
    columns.add("name", Some("function"), |row| Cell::text(get_name(&row.function).to_owned()));
    columns
        .add("file", Some("file"), |row| Cell::text(get_function_file(&row.function).to_owned()));
    if style.format == Format::Json {
        let (functions, notes) = (columns.to_json_rows(rows), &trace.notes);
        let report =
            json!({"samples": samples, "period": period, "notes": notes, "functions": functions});
        return writeln!(out, "{report:#}");
    }
    let every = period.map(|period| format!(", one every {period} cycles")).unwrap_or_default();
    writeln!(out, "{} samples{every}\n", units::format_count(samples))?;
    columns.write_text(out, rows, style.terminal)
}

fn write_profile_csv(
    out: &mut dyn Write,
    rows: &[FunctionRow],
    samples: u64,
    period: Option<u64>,
    style: Style,
) -> io::Result<()> {
    if style.has_header {
        let cycles = if period.is_some() { ",Estimated Cycles" } else { "" };
        writeln!(out, "Function name,File name,Times Encountered,Percentage{cycles}")?;
    }
    rows.iter().try_for_each(|row| {
        let (name, file) =
            (quote_field(get_name(&row.function)), quote_field(get_function_file(&row.function)));
        let percent = compute_percent(row.samples, samples);
        let cycles = period.map(|period| format!(",{}", period.saturating_mul(row.samples)));
        writeln!(out, "{name},{file},{},{percent:.2}%{}", row.samples, cycles.unwrap_or_default())
    })
}

/// CSV keeps the order of addresses, as TI's script does; the others put the costliest first.
pub fn write_stalls(
    out: &mut dyn Write,
    trace: &Trace,
    mut rows: Vec<StallRow>,
    style: Style,
) -> io::Result<()> {
    if style.format == Format::Csv {
        return write_stalls_csv(out, &rows, style);
    }
    rows.sort_by_key(|row| Reverse(row.visits.stall_cycles));
    let columns = build_stall_columns();
    let all =
        trace.addresses.values().map(|visits| visits.stall_cycles).fold(0, u64::saturating_add);
    if style.format == Format::Json {
        let report = json!({
            "rows": trace.count_samples(),
            "cycles": trace.sum_cycles(),
            "stall_cycles": all,
            "approximate": !trace.has_status,
            "notes": trace.notes,
            "stalls": columns.to_json_rows(&rows),
        });
        return writeln!(out, "{report:#}");
    }
    let (stalled, cycles) = (units::format_count(all), units::format_count(trace.sum_cycles()));
    let caveat =
        if trace.has_status { "" } else { " (an approximation from the gaps between rows)" };
    writeln!(out, "{stalled} of {cycles} cycles stalled{caveat}\n")?;
    columns.write_text(out, &rows, style.terminal)
}

fn build_stall_columns() -> Columns<'static, StallRow> {
    let mut columns = Columns::<StallRow>::default();
    columns.add("address", Some("address"), |row| Cell::text(format!("{:#010x}", row.address)));
    columns.add("count", Some("count"), |row| Cell::Count(row.visits.stalls));
    columns.add("mean", Some("mean"), |row| Cell::Ratio(row.compute_mean()));
    columns.add("max", Some("max"), |row| Cell::Count(row.visits.longest_stall));
    columns.add("total", Some("total"), |row| Cell::Count(row.visits.stall_cycles));
    columns.add("function", Some("function"), |row| Cell::text(get_name(&row.function).to_owned()));
    columns.add("file", None, |row| Cell::text(get_file(&row.source).to_owned()));
    columns.add("line", None, |row| Cell::or_empty(get_line(row), |line| Cell::Count(line.into())));
    columns.add("", Some("source"), |row| match get_line(row) {
        Some(line) => Cell::text(format!("{}:{line}", get_file(&row.source))),
        None => Cell::text(get_file(&row.source).to_owned()),
    });
    columns
}

fn write_stalls_csv(out: &mut dyn Write, rows: &[StallRow], style: Style) -> io::Result<()> {
    const HEADER: &str = "PC,Access Count,Average Stall Cycles,Maximum Stall Cycles,\
        Function Name,File,Line,Total Stall Cycles";
    if style.has_header {
        writeln!(out, "{HEADER}")?;
    }
    rows.iter().try_for_each(|row| {
        let (visits, mean) = (row.visits, (row.compute_mean() * 100.0).round() / 100.0);
        let (name, file) =
            (quote_field(get_name(&row.function)), quote_field(get_file(&row.source)));
        let line = get_line(row).map(|line| line.to_string()).unwrap_or_default();
        write!(out, "{:#010x},{},{mean},{},", row.address, visits.stalls, visits.longest_stall)?;
        writeln!(out, "{name},{file},{line},{}", visits.stall_cycles)
    })
}

fn get_name(function: &Option<Function>) -> &str {
    function.as_ref().map_or(UNKNOWN, |function| &function.name)
}

fn get_function_file(function: &Option<Function>) -> &str {
    function.as_ref().map_or(UNKNOWN, |function| get_file(&function.source))
}

fn get_file(source: &Option<SourceLine>) -> &str {
    source.as_ref().map_or(UNKNOWN, |source| &source.file)
}

fn get_line(row: &StallRow) -> Option<u32> {
    row.source.as_ref().map(|source| source.line).filter(|&line| line != 0)
}

/// TI's scripts quote names and nothing else, which the `csv` crate cannot be configured to do.
fn quote_field(text: &str) -> String {
    format!("\"{}\"", escape_csv_formula(&escape_control_chars(text)).replace('"', "\"\""))
}
