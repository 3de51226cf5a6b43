//! `-C`: how often each function and basic block ran.

use super::{Listing, escape_control_chars};
use std::io::{self, Write};

impl Listing<'_> {
    pub(super) fn write_counts(&self, out: &mut impl Write) -> io::Result<()> {
        let filter = &self.analysis.filters.counts;
        let kept: Vec<usize> = (0..self.symbols.len()).filter(|&s| filter.includes(s)).collect();
        for index in self.sort_by_source(&kept) {
            let (symbol, node) = (&self.symbols[index], &self.graph.nodes[index]);
            let (file, line) =
                symbol.source.as_ref().map_or(("<unknown>", 0), |s| (&s.file, s.line));
            let (file, name) = (escape_control_chars(file), escape_control_chars(&symbol.name));
            let blocks = node.blocks.iter().map(|block| (block.address, block.count));
            for (address, count) in [(symbol.address, node.calls)].into_iter().chain(blocks) {
                if count > 0 || self.options.show_unused {
                    writeln!(out, "{file}:{line}: ({name}:{address:#x}) {count} executions")?;
                }
            }
        }
        Ok(())
    }

    /// By file and line where both symbols have them, otherwise by address. That is no total order,
    /// so the result depends on the sort: GNU gprof's is a top-down merge.
    fn sort_by_source(&self, symbols: &[usize]) -> Vec<usize> {
        if symbols.len() < 2 {
            return symbols.to_vec();
        }
        let precedes = |a: usize, b: usize| {
            let (a, b) = (&self.symbols[a], &self.symbols[b]);
            match (&a.source, &b.source) {
                (Some(left), Some(right)) if left != right => left < right,
                _ => a.address <= b.address,
            }
        };
        let (left, right) = symbols.split_at(symbols.len() / 2);
        let mut right = self.sort_by_source(right).into_iter().peekable();
        let mut merged = Vec::with_capacity(symbols.len());
        for next in self.sort_by_source(left) {
            merged.extend(std::iter::from_fn(|| right.next_if(|&other| !precedes(next, other))));
            merged.push(next);
        }
        merged.extend(right);
        merged
    }
}
