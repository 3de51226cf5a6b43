//! The summary that `record` prints at exit.

use super::flat::add_label_column;
use super::overview::{build_header_fields, write_notes};
use super::table::{Cell, Columns};
use super::text::{Terminal, escape_control_chars, format_command_line};
use crate::analysis::flat::FlatRow;
use crate::analysis::metric::compute_percent;
use crate::analysis::overview::Overview;
use crate::model::Profile;
use std::io::{self, Write};
use std::path::Path;

pub const MAX_ROWS: usize = 5;
/// Limits the width in a pipe, because a C++ name can be thousands of characters long.
const MAX_WIDTH: usize = 160;

pub fn write(
    out: &mut dyn Write,
    profile: &Profile,
    overview: &Overview,
    rows: &[FlatRow],
    run: &Path,
    terminal: Terminal,
) -> io::Result<()> {
    let profiled = build_header_fields(overview)
        .into_iter()
        .find(|field| field.0 == "profiled")
        .map(|field| field.1);
    let (totals, run) = (
        profiled.filter(|_| !rows.is_empty()).unwrap_or("nothing".to_owned()),
        run.to_string_lossy(),
    );
    writeln!(out, "callmon: recorded {totals} in {}", escape_control_chars(&run))?;
    for (label, text) in
        super::events::build_header_fields(overview).iter().filter(|field| !field.1.is_empty())
    {
        writeln!(out, "{label:8}  {text}")?;
    }
    write_notes(out, overview, terminal)?;
    if rows.is_empty() {
        return Ok(());
    }
    let mut columns = Columns::<FlatRow>::default();
    columns.add("", Some("   self%"), |row| {
        Cell::Percent(compute_percent(row.self_values.ns, overview.total.ns))
    });
    columns.add("", Some("self"), |row| Cell::time(row.self_values.ns));
    columns.add("", (overview.calls > 0).then_some("calls"), |row| {
        Cell::or_empty(row.calls, Cell::Count)
    });
    add_label_column(&mut columns, profile, |row| row.function);
    let has_time = |row: &&FlatRow| row.self_values.ns > 0 || overview.total.ns == 0;
    let row_count = rows.iter().take(MAX_ROWS).take_while(has_time).count();
    columns.write_text(
        out,
        &rows[..row_count],
        Terminal { width: terminal.width.or(Some(MAX_WIDTH)), ..terminal },
    )?;
    let run_argument = match run.starts_with(callmon_format::DEFAULT_RUNS_DIRECTORY) {
        true => String::new(),
        false => format!(" {}", format_command_line(&[run.into_owned()])),
    };
    writeln!(
        out,
        "callmon: next, try `callmon flat{run_argument}`, `callmon flame{run_argument}` or `callmon report{run_argument}`"
    )
}
