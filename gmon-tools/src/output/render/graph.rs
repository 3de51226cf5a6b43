//! The call graph: each function between its callers and its callees.

use super::flat::{self, add_identity_columns, fit_label};
use super::names::NameAbbreviator;
use super::overview::RenderContext;
use super::table::{Cell, Columns, Format, JsonRow};
use super::text::TextStyle;
use crate::analysis::call_graph::{CallGraph, Edge};
use crate::analysis::flat::FlatRow;
use crate::analysis::metric::compute_percent;
use crate::analysis::values::MetricValues;
use crate::model::FunctionId;
use serde::Serialize;
use std::io::{self, Write};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Caller,
    Function,
    Callee,
}

/// One line of a function's entry.
struct Line<'a> {
    entry: FunctionId,
    role: Role,
    function: FunctionId,
    calls: Option<u64>,
    ambiguous_calls: u64,
    self_values: &'a MetricValues,
    total: &'a MetricValues,
    starts_entry: bool,
}

fn build_edge_line(edge: &Edge, role: Role) -> Line<'_> {
    let (entry, function) =
        if role == Role::Caller { (edge.callee, edge.caller) } else { (edge.caller, edge.callee) };
    Line {
        entry,
        role,
        function,
        calls: edge.calls,
        ambiguous_calls: edge.ambiguous_calls,
        self_values: &edge.self_values,
        total: &edge.total,
        starts_entry: false,
    }
}

fn build_lines<'a>(graph: &'a CallGraph, rows: &'a [FlatRow]) -> Vec<Line<'a>> {
    let mut lines = Vec::new();
    for FlatRow { function, calls, self_values, total, .. } in rows {
        let (first, function) = (lines.len(), *function);
        lines.extend(graph.callers(function).rev().map(|edge| build_edge_line(edge, Role::Caller)));
        lines.push(Line {
            entry: function,
            role: Role::Function,
            function,
            calls: *calls,
            ambiguous_calls: 0,
            self_values,
            total,
            starts_entry: false,
        });
        lines.extend(graph.callees(function).map(|edge| build_edge_line(edge, Role::Callee)));
        lines[first].starts_entry = true;
    }
    lines
}

fn build_line_columns<'a>(context: RenderContext<'a>) -> Columns<'a, Line<'a>> {
    let RenderContext { profile, overview, .. } = context;
    let mut columns = Columns::<Line<'a>>::default();
    if context.format == Format::Csv {
        columns.add("function", None, |line| Cell::text(&profile.functions[line.entry].name));
        columns.add("role", None, |line| {
            Cell::text(["caller", "function", "callee"][line.role as usize])
        });
    }
    add_identity_columns(&mut columns, profile, |line| line.function);
    columns.add("total_percent", Some("total%"), |line| {
        Cell::Percent(compute_percent(line.total.ns, overview.total.ns))
    });
    columns.add("total_seconds", Some("total"), |line| Cell::time(line.total.ns));
    columns.add("self_seconds", Some("self"), |line| Cell::time(line.self_values.ns));
    if overview.total.off_cpu_ns > 0 {
        columns.add("total_waiting_seconds", Some("total off-CPU"), |line| {
            Cell::time(line.total.off_cpu_ns)
        });
    }
    columns.add("calls", Some("calls"), |line| Cell::or_empty(line.calls, Cell::Count));
    if profile.data.arcs.iter().any(|arc| arc.ambiguous_calls > 0) {
        columns.add("ambiguous_calls", Some("ambiguous"), |line| {
            Cell::or_empty(Some(line.ambiguous_calls).filter(|&count| count > 0), Cell::Count)
        });
    }
    for (column, name) in profile.metadata.events.iter().enumerate() {
        columns.add(
            &format!("total_events.{name}"),
            Some(&super::events::format_event_title(&profile.metadata, column)),
            move |line| Cell::Count(line.total.get_event_count(column)),
        );
    }
    if profile.functions.iter().any(|function| function.group.is_some()) {
        columns.add("thread", Some("thread"), |line| {
            Cell::or_empty(profile.functions[line.entry].group.as_deref(), Cell::text)
        });
    }
    let names = NameAbbreviator::from_profile(profile);
    let title = match context.terminal.width {
        Some(_) => "function, <- callers, -> callees",
        None => "function, with callers (<-) and callees (->)",
    };
    columns.add_fitted(title, move |line, available_width| {
        let arrow = ["  <- ", "", "  -> "][line.role as usize];
        fit_label(&names, arrow, profile, line.function, available_width)
    });
    columns
}

pub fn write(
    out: &mut dyn Write,
    context: RenderContext<'_>,
    graph: &CallGraph,
    rows: &[FlatRow],
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Entry<'r, 'a> {
        #[serde(flatten)]
        function: JsonRow<'r, 'a, FlatRow>,
        callers: Vec<JsonRow<'r, 'a, Line<'a>>>,
        callees: Vec<JsonRow<'r, 'a, Line<'a>>>,
    }
    let (lines, columns) = (build_lines(graph, rows), build_line_columns(context));
    match context.format {
        Format::Csv => columns.write_csv(out, &lines),
        Format::Text => {
            context.write_header(out)?;
            let text_style = |line: &Line<'_>| {
                if line.role == Role::Function { TextStyle::Bold } else { TextStyle::Plain }
            };
            columns.write_styled(out, &lines, context.terminal, |line| {
                (text_style(line), line.starts_entry)
            })
        }
        Format::Json => {
            let flat_columns = flat::build_columns(context);
            let entries =
                lines.chunk_by(|_, next| !next.starts_entry).zip(rows).map(|(lines, row)| {
                    let select_lines = |role| {
                        lines
                            .iter()
                            .filter(move |line| line.role == role)
                            .map(|line| columns.to_json_row(line))
                    };
                    let (callers, callees) = (
                        select_lines(Role::Caller).rev().collect(),
                        select_lines(Role::Callee).collect(),
                    );
                    Entry { function: flat_columns.to_json_row(row), callers, callees }
                });
            context.write_json(out, "functions", &entries.collect::<Vec<_>>())
        }
    }
}
