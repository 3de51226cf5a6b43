//! The slowest single calls, each with its stack.

use super::flat::{add_identity_columns, fit_label, format_label};
use super::names::NameAbbreviator;
use super::overview::RenderContext;
use super::table::{Cell, Columns, Format, JsonRow};
use crate::analysis::{slowest::SlowCall, timeline::Timeline};
use crate::model::*;
use serde::Serialize;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// The columns of one traced call, for any row that holds one.
pub fn build_call_columns<'a, R>(
    profile: &'a Profile,
    timeline: &'a Timeline<'a>,
    get_call: impl Fn(&R) -> TracedCall + Copy + 'a,
) -> Columns<'a, R> {
    build_columns(profile, timeline, get_call, |_| true)
}

fn build_columns<'a, R>(
    profile: &'a Profile,
    timeline: &'a Timeline<'a>,
    get_call: impl Fn(&R) -> TracedCall + Copy + 'a,
    has_start: impl Fn(&R) -> bool + 'a,
) -> Columns<'a, R> {
    let Measurements { processes, threads, .. } = &profile.data;
    let thread = move |row: &R| &threads[get_call(row).thread];
    let mut columns = Columns::<R>::default();
    add_identity_columns(&mut columns, profile, move |row| {
        profile.get_leaf_function(get_call(row).stack)
    });
    columns.add("duration_seconds", Some("duration"), move |row| {
        Cell::time(get_call(row).duration_ns)
    });
    columns.add("", Some(""), move |row| Cell::Flag(!get_call(row).returned));
    columns.add("start_seconds", Some("start"), move |row| {
        if has_start(row) { Cell::time(timeline.get_start_ns(&get_call(row))) } else { Cell::Empty }
    });
    columns.add("returned", None, move |row| Cell::Flag(get_call(row).returned));
    columns.add("depth", None, move |row| Cell::Count(timeline.depths[get_call(row).stack] as u64));
    columns.add("pid", None, move |row| Cell::Count(processes[thread(row).process].pid.into()));
    columns.add("tid", None, move |row| Cell::Count(thread(row).tid.into()));
    columns.add("thread", None, move |row| Cell::text(&thread(row).name));
    columns.add("", (threads.len() > 1).then_some("thread"), move |row| {
        Cell::text(format!("{} {}", thread(row).name, thread(row).tid))
    });
    columns
}

/// The width of a caller's name if the complete stack does not fit.
const CALLER_WIDTH: usize = 24;

/// Formats `name <- caller`, with direct recursion collapsed into a count.
fn format_stack(stack: &[FunctionId], name: impl Fn(usize, FunctionId) -> String) -> String {
    let frames = stack.chunk_by(|a, b| a == b).enumerate().map(|(index, run)| match run.len() {
        1 => name(index, run[0]),
        depth => format!("{} ×{depth}", name(index, run[0])),
    });
    frames.collect::<Vec<_>>().join(" <- ")
}

pub fn write(
    out: &mut dyn Write,
    context: RenderContext<'_>,
    calls: &[SlowCall],
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Entry<'r, 'a> {
        #[serde(flatten)]
        call: JsonRow<'r, 'a, SlowCall>,
        stack: Vec<&'a str>,
    }
    let profile = context.profile;
    let timeline = Timeline::from_profile(profile);
    let mut columns =
        build_columns(profile, &timeline, |row: &SlowCall| row.call, |row| !row.is_evicted);
    if context.format == Format::Json {
        let name = |&function: &FunctionId| profile.functions[function].name.as_str();
        let entries = calls.iter().map(|row| Entry {
            call: columns.to_json_row(row),
            stack: row.stack.iter().map(name).collect(),
        });
        return context.write_json(out, "calls", &entries.collect::<Vec<_>>());
    }
    let format_full_stack =
        |row: &SlowCall| format_stack(&row.stack, |_, function| format_label(profile, function));
    columns.add("stack", None, move |row| Cell::text(format_full_stack(row)));
    let names = NameAbbreviator::from_profile(profile);
    columns.add_fitted("function <- callers", move |row, available_width| {
        let text = format_full_stack(row);
        if text.width() <= available_width {
            return text;
        }
        let width = |index| {
            if index == 0 { CALLER_WIDTH.max(available_width * 2 / 3) } else { CALLER_WIDTH }
        };
        format_stack(&row.stack, |index, id| fit_label(&names, "", profile, id, width(index)))
    });
    context.write_table(out, "calls", &columns, calls)?;
    if context.format == Format::Text && calls.iter().any(|row| !row.call.returned) {
        writeln!(out, "\n* had not returned when the recording ended")?;
    }
    if context.format == Format::Text && calls.iter().any(|row| row.is_evicted) {
        writeln!(
            out,
            "\nA call with no start is its path's slowest, and is missing from the timeline."
        )?;
    }
    Ok(())
}
