//! `-A`: source files with a count before each line that has one.

use super::{ExtraOutput, Listing, SectionWriter, escape_control_chars};
use crate::compat::gprof::table::get_base_name;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

const MARGIN: usize = 16;

/// The first symbol on a source line, and the calls of all the symbols there.
#[derive(Clone, Copy)]
struct Line {
    symbol: usize,
    calls: u64,
}

type Lines = BTreeMap<u32, Line>;

impl Listing<'_> {
    pub(super) fn write_annotated_source(
        &self,
        sections: &mut SectionWriter<impl Write>,
        ExtraOutput { warnings, files }: &mut ExtraOutput,
    ) -> Result<()> {
        let by_file = self.group_lines_by_file();
        if self.analysis.table.files.is_empty() {
            warnings.push("there is no source to annotate; build the program with -g".into());
        }
        let (mut latest_count, mut separator) = (0, "");
        for file in self.analysis.table.files.iter().rev() {
            let is_selected = |lines: &&Lines| self.options.show_unused || sum_calls(lines) != 0;
            let Some(lines) = by_file.get(&**file).filter(is_selected) else { continue };
            let Some(text) = self.read_source(file) else {
                warnings
                    .push(format!("cannot find the source {file}; specify its directory with -I"));
                continue;
            };
            let mut listing = Vec::new();
            self.annotate_file(&text, lines, &mut latest_count, &mut listing)?;
            if self.options.separate_files {
                let name = format!("{}-ann", get_base_name(file));
                if files.insert(name.clone(), listing).is_some() {
                    warnings.push(format!(
                        "{file} replaces another source in {name}; omit -y to see both"
                    ));
                }
            } else {
                sections.out.write_all(std::mem::replace(&mut separator, "\n").as_bytes())?;
                writeln!(sections.start_section()?, "*** File {}:", escape_control_chars(file))?;
                sections.out.write_all(&listing)?;
            }
        }
        Ok(())
    }

    fn group_lines_by_file(&self) -> FxHashMap<&str, Lines> {
        let mut files: FxHashMap<&str, Lines> = FxHashMap::default();
        for symbol in (0..self.symbols.len()).filter(|&s| self.analysis.filters.source.includes(s))
        {
            let Some(source) = &self.symbols[symbol].source else { continue };
            let lines = files.entry(&source.file).or_default();
            let line = lines.entry(source.line).or_insert(Line { symbol, calls: 0 });
            line.calls = line.calls.saturating_add(self.graph.nodes[symbol].calls);
        }
        files
    }

    /// Tries the path as it is, then within each directory, then its base name within each
    /// directory.
    fn read_source(&self, file: &str) -> Option<Vec<u8>> {
        let within = |name| {
            self.options.source_directories.iter().map(move |directory| directory.join(name))
        };
        let paths = [Path::new(file).to_owned()].into_iter().chain(within(file));
        let mut files = paths.chain(within(get_base_name(file))).filter(|path| path.is_file());
        files.find_map(|path| std::fs::read(path).ok())
    }

    fn annotate_file(
        &self,
        text: &[u8],
        lines: &Lines,
        latest: &mut u64,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let (mut executable, mut executed) = (0, 0);
        for (number, text) in (1..).zip(text.split_inclusive(|&byte| byte == b'\n')) {
            let line = lines.get(&number);
            let margin = line.and_then(|line| self.format_margin(line, latest));
            executable += u32::from(line.is_some());
            executed += u32::from(margin.is_some());
            write!(out, "{:>MARGIN$.MARGIN$}", margin.unwrap_or_default())?;
            out.write_all(text)?;
        }
        self.write_top_lines(lines, out)?;
        let per_line = |count: f64, otherwise: f64| match executable {
            0 => otherwise,
            _ => count / f64::from(executable),
        };
        let (percent, calls) = (per_line(100.0 * f64::from(executed), 100.0), sum_calls(lines));
        writeln!(out, "\nExecution Summary:\n")?;
        writeln!(out, "{executable:9}   Executable lines in this file")?;
        writeln!(out, "{executed:9}   Lines executed")?;
        writeln!(out, "{percent:9.2}   Percent of the file executed\n")?;
        writeln!(out, "{calls:9}   Total number of line executions")?;
        writeln!(out, "{:9.2}   Average executions per line", per_line(calls as f64, 0.0))
    }

    /// The counts of the function and the blocks that start on a line. With `-x`, a line that
    /// starts within a block repeats the `latest` count.
    fn format_margin(&self, line: &Line, latest: &mut u64) -> Option<String> {
        let (symbol, blocks) = (&self.symbols[line.symbol], &self.graph.nodes[line.symbol].blocks);
        let all_lines = self.options.annotate_all_lines;
        let starts_within = blocks.first().is_none_or(|block| block.address > symbol.address);
        let first = match symbol.is_function {
            true => Some(line.calls),
            false => (all_lines && starts_within).then_some(*latest),
        };
        let mut counts: Vec<u64> =
            first.into_iter().chain(blocks.iter().map(|b| b.count)).collect();
        *latest = *counts.last()?;
        if counts.iter().copied().fold(0, u64::saturating_add) < self.options.min_count {
            return Some("##### -> ".into());
        }
        if all_lines {
            counts.dedup();
        }
        Some(counts.iter().map(u64::to_string).collect::<Vec<_>>().join(",") + " -> ")
    }

    fn write_top_lines(&self, lines: &Lines, out: &mut impl Write) -> io::Result<()> {
        let requested = self.options.top_lines;
        if requested > 0 {
            writeln!(out, "\n\nTop {requested} Lines:\n\n     Line      Count\n")?;
        }
        let mut called: Vec<_> = lines.iter().filter(|(_, line)| line.calls != 0).collect();
        called.sort_by_key(|(_, line)| Reverse(line.calls));
        let mut top = called.into_iter().take(requested);
        top.try_for_each(|(number, line)| writeln!(out, "{number:9} {:10}", line.calls))
    }
}

fn sum_calls(lines: &Lines) -> u64 {
    lines.values().map(|line| line.calls).fold(0, u64::saturating_add)
}
