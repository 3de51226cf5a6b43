//! The call graph of the hottest functions, for Graphviz.

use super::format_header_lines;
use crate::analysis::call_graph::CallGraph;
use crate::analysis::flat::{self, FlatRow, Order};
use crate::analysis::metric::compute_percent;
use crate::analysis::overview::Overview;
use crate::analysis::tree::CallTree;
use crate::model::Profile;
use crate::output::render::flat::fit_label;
use crate::output::render::names::NameAbbreviator;
use crate::output::render::text::{escape_control_chars, truncate_to_width};
use crate::output::render::units::{format_count_with_noun, format_duration};
use std::io::{self, Write};

const NAME_WIDTH: usize = 80;
const HEADING_WIDTH: usize = 200;

/// Quotes a label. Graphviz interprets entities and backslashes even inside quotes.
fn quote_label(lines: impl IntoIterator<Item = String>, width: usize, line_end: &str) -> String {
    let escaped = |line: String| {
        let line = escape_control_chars(&line);
        let line = truncate_to_width(&line, width).replace('\\', "\\\\").replace('"', "\\\"");
        line.replace('&', "&amp;") + line_end
    };
    format!("\"{}\"", lines.into_iter().map(escaped).collect::<String>())
}

fn format_time_and_percent(nanoseconds: u64, total_ns: u64) -> String {
    format!(
        "{} ({:.1}%)",
        format_duration(nanoseconds as f64),
        compute_percent(nanoseconds, total_ns)
    )
}

fn write_node(
    out: &mut dyn Write,
    profile: &Profile,
    names: &NameAbbreviator<'_>,
    row: &FlatRow,
    total_ns: u64,
) -> io::Result<()> {
    let lines = [
        Some(fit_label(names, "", profile, row.function, NAME_WIDTH)),
        profile.functions[row.function].group.as_deref().map(str::to_owned),
        Some(format!("total {}", format_time_and_percent(row.total.ns, total_ns))),
        Some(format!("self {}", format_time_and_percent(row.self_values.ns, total_ns))),
        row.calls.map(|calls| format_count_with_noun(calls, "call")),
    ];
    let text = quote_label(lines.into_iter().flatten(), NAME_WIDTH, "\\n");
    let saturation = 0.04 + 0.8 * (compute_percent(row.self_values.ns, total_ns) / 100.0).sqrt();
    writeln!(out, "  f{} [label={text}, fillcolor=\"0.07 {saturation:.3} 1\"];", row.function.0)
}

/// Draws the `max_nodes` functions with the highest totals, and the calls between them.
pub fn write(
    out: &mut dyn Write,
    profile: &Profile,
    overview: &Overview,
    max_nodes: usize,
) -> io::Result<()> {
    let (tree, total_ns) = (CallTree::from_profile(profile), overview.total.ns);
    let mut rows = flat::compute_rows(profile, &tree, Order::Total);
    let mut heading = format_header_lines(overview);
    if rows.len() > max_nodes {
        heading.push(format!("shown: {max_nodes} of {} functions; --top shows more", rows.len()));
        rows.truncate(max_nodes);
    }
    writeln!(out, "digraph callmon {{")?;
    let heading = quote_label(heading, HEADING_WIDTH, "\\l");
    writeln!(out, "  graph [label={heading}, labelloc=t, labeljust=l, fontname=Helvetica];")?;
    writeln!(
        out,
        "  node [shape=box, style=\"rounded,filled\", color=gray60, fontname=Helvetica];"
    )?;
    writeln!(out, "  edge [color=gray45, fontname=Helvetica, fontsize=11];")?;
    let names = NameAbbreviator::from_profile(profile);
    let mut is_shown = profile.functions.map(|_| false);
    for row in &rows {
        is_shown[row.function] = true;
        write_node(out, profile, &names, row, total_ns)?;
    }
    let graph = CallGraph::from_profile(profile, &tree);
    for edge in graph.edges.iter().filter(|edge| is_shown[edge.caller] && is_shown[edge.callee]) {
        let time = (edge.total.ns > 0).then(|| format_duration(edge.total.ns as f64));
        let lines =
            time.into_iter().chain(edge.calls.map(|calls| format_count_with_noun(calls, "call")));
        let text = quote_label(lines.map(|line| format!("  {line}")), NAME_WIDTH, "\\l");
        let width = 1.0 + compute_percent(edge.total.ns, total_ns).min(100.0) / 20.0;
        let (caller, callee) = (edge.caller.0, edge.callee.0);
        writeln!(out, "  f{caller} -> f{callee} [label={text}, penwidth={width:.2}];")?;
    }
    writeln!(out, "}}")
}
