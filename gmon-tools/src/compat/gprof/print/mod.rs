//! gprof's listings. Scripts parse them by column, so every space is as in GNU gprof.

mod call_graph;
mod counts;
mod flat;
mod index;
mod source;

use super::demangle::demangle;
use super::graph::{Graph, Node};
use super::options::{Options, Report};
use super::table::{Symbol, get_base_name};
use super::{Analysis, link_order};
use crate::formats::gmon::Gmon;
use crate::output::render::text::escape_control_chars;
use anyhow::Result;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

/// `-i`, which needs no analysis.
pub fn write_file_info(path: &Path, gmon: &Gmon, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "File `{}' (version {}) contains:", path.display(), gmon.version)?;
    for (count, kind) in [
        (gmon.histograms.len(), "histogram"),
        (gmon.arcs.len(), "call-graph"),
        (gmon.block_records.len(), "basic-block count"),
    ] {
        writeln!(out, "\t{count} {kind} record{}", if count == 1 { "" } else { "s" })?;
    }
    Ok(())
}

/// Output other than the text of the reports.
#[derive(Default)]
pub struct ExtraOutput {
    pub warnings: Vec<String>,
    /// The listings of `-y`, by the names of their files.
    pub files: BTreeMap<String, Vec<u8>>,
}

/// Writes the reports in gprof's order.
pub fn write_reports(
    analysis: &Analysis,
    options: &Options,
    out: &mut impl Write,
) -> Result<ExtraOutput> {
    let reports: BTreeSet<Report> = analysis.select_reports(options)?;
    let (graph, symbols) = (&analysis.graph, &analysis.table.symbols[..]);
    let names = vec![OnceCell::new(); symbols.len()];
    let listing = Listing { analysis, graph, symbols, options, references: names.clone(), names };
    let mut sections = SectionWriter { out, is_blank: !reports.contains(&Report::FileInfo) };

    if reports.contains(&Report::Graph) && options.traditional {
        listing.write_call_graph(&mut sections)?;
    }
    if reports.contains(&Report::Flat) {
        listing.write_flat_profile(&mut sections)?;
    }
    if reports.contains(&Report::Graph) {
        if !options.traditional {
            listing.write_call_graph(&mut sections)?;
        }
        listing.write_index(sections.start_section()?)?;
    }
    if reports.contains(&Report::Counts) {
        listing.write_counts(sections.start_section()?)?;
    }
    let mut extra_output = ExtraOutput::default();
    if reports.contains(&Report::Source) {
        listing.write_annotated_source(&mut sections, &mut extra_output)?;
    }
    let order = match &analysis.objects {
        Some(map) => link_order::order_files(graph, symbols, map),
        None if reports.contains(&Report::FunctionOrder) => {
            link_order::order_functions(graph, symbols)
        }
        None => Vec::new(),
    };
    for name in order {
        writeln!(sections.out, "{}", escape_control_chars(name))?;
    }
    Ok(extra_output)
}

struct SectionWriter<W> {
    out: W,
    is_blank: bool,
}

impl<W: Write> SectionWriter<W> {
    /// A form feed separates sections.
    fn start_section(&mut self) -> io::Result<&mut W> {
        if !std::mem::take(&mut self.is_blank) {
            self.out.write_all(b"\x0c\n")?;
        }
        Ok(&mut self.out)
    }
}

struct Listing<'a> {
    analysis: &'a Analysis,
    graph: &'a Graph,
    symbols: &'a [Symbol],
    options: &'a Options,
    names: Vec<OnceCell<String>>,
    references: Vec<OnceCell<String>>,
}

impl Listing<'_> {
    fn get_display_name(&self, index: usize) -> &str {
        self.names[index].get_or_init(|| {
            let (symbol, options) = (&self.symbols[index], self.options);
            let name = match options.traditional || options.keep_mangled {
                true => symbol.name.as_str().into(),
                false => demangle(&symbol.name),
            };
            let source =
                symbol.source.as_ref().map(|at| (self.format_file_name(&at.file), at.line));
            let name = match source {
                Some((file, line)) if options.by_line => {
                    format!("{name} ({file}:{line} @ {:x})", symbol.address)
                }
                Some((file, line)) if options.inline_file_names => {
                    format!("{name} ({file}:{line})")
                }
                _ => name.into_owned(),
            };
            escape_control_chars(&name).into_owned()
        })
    }

    fn format_file_name<'p>(&self, path: &'p str) -> &'p str {
        if self.options.full_paths { path } else { get_base_name(path) }
    }

    /// Ends a line with a symbol's name, cycle and number.
    fn write_reference(&self, index: usize, out: &mut impl Write) -> io::Result<()> {
        let reference = self.references[index].get_or_init(|| {
            let node = &self.graph.nodes[index];
            let cycle =
                node.cycle.map(|cycle| format!(" <cycle {}>", self.get_cycle_number(cycle)));
            let number = if node.number == 0 {
                String::new()
            } else {
                format!(" {}", format_node_number(node))
            };
            format!("{}{}{number}\n", self.get_display_name(index), cycle.unwrap_or_default())
        });
        out.write_all(reference.as_bytes())
    }

    fn get_cycle_number(&self, cycle: usize) -> usize {
        cycle - self.graph.symbol_count() + 1
    }

    fn is_listed(&self, node: &Node) -> bool {
        self.options.show_unused || node.calls != 0 || node.flat_time.self_time != 0.0
    }

    fn write_granularity(&self, total: f64, unit: &str, out: &mut impl Write) -> io::Result<()> {
        let sampling = &self.graph.sampling;
        write!(out, "\ngranularity: each sample hit covers {} byte(s)", sampling.bytes_per_bin)?;
        if total > 0.0 {
            writeln!(out, " for {:.2}% of {:.2} {unit}\n", 100.0 / total, total / sampling.rate)?;
        }
        Ok(())
    }

    fn write_explanation(&self, text: &str, out: &mut impl Write) -> io::Result<()> {
        if self.options.brief { Ok(()) } else { write!(out, "\n{text}") }
    }
}

/// Parentheses mark an entry that the call graph omits.
fn format_node_number(node: &Node) -> String {
    if node.is_visible { format!("[{}]", node.number) } else { format!("({})", node.number) }
}
