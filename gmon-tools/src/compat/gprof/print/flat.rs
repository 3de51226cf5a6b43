//! The flat profile.

use super::{Listing, SectionWriter};
use crate::compat::gprof::graph::Node;
use std::io::{self, Write};

const PREFIXES: [(char, f64); 11] = [
    ('T', 1e-12),
    ('G', 1e-9),
    ('M', 1e-6),
    ('K', 1e-3),
    (' ', 1.0),
    MILLI,
    ('u', 1e6),
    ('n', 1e9),
    ('p', 1e12),
    ('f', 1e15),
    ('a', 1e18),
];
const MILLI: (char, f64) = ('m', 1e3);

impl Listing<'_> {
    pub(super) fn write_flat_profile(
        &self,
        sections: &mut SectionWriter<impl Write>,
    ) -> io::Result<()> {
        let (out, explanation) = (sections.start_section()?, include_str!("flat.txt"));
        let (prefix, scale) =
            if self.options.traditional { MILLI } else { self.select_per_call_prefix() };
        if self.options.traditional {
            self.write_explanation(&format!("\n\nflat profile:\n\n{explanation}"), out)?;
        }
        self.write_flat_header(prefix, out)?;
        let mut cumulative = 0.0;
        for symbol in self.sort_flat_rows() {
            cumulative += self.graph.nodes[symbol].flat_time.self_time;
            self.write_flat_row(symbol, cumulative, scale, out)?;
        }
        if self.options.traditional { Ok(()) } else { self.write_explanation(explanation, out) }
    }

    fn sort_flat_rows(&self) -> Vec<usize> {
        let (nodes, filter) = (&self.graph.nodes, &self.analysis.filters.flat);
        let is_row = |&symbol: &usize| filter.includes(symbol) && self.is_listed(&nodes[symbol]);
        let mut rows: Vec<usize> = (0..self.symbols.len()).filter(is_row).collect();
        rows.sort_by(|&a, &b| {
            (nodes[b].flat_time.self_time.total_cmp(&nodes[a].flat_time.self_time))
                .then(nodes[b].calls.cmp(&nodes[a].calls))
                .then_with(|| self.symbols[a].name.cmp(&self.symbols[b].name))
        });
        rows
    }

    /// The prefix that puts the longest call between 1 and 1000.
    fn select_per_call_prefix(&self) -> (char, f64) {
        let called = self.graph.nodes[..self.symbols.len()].iter().filter(|node| node.calls != 0);
        let per_call = called.map(|node| node.flat_time.total() / node.calls as f64);
        let longest = per_call.fold(0.0, f64::max) / self.graph.sampling.rate;
        let fits = |(_, scale): &(char, f64)| (1.0..1000.0).contains(&(scale * longest));
        PREFIXES.into_iter().find(fits).unwrap_or(PREFIXES[0])
    }

    fn write_flat_header(&self, prefix: char, out: &mut impl Write) -> io::Result<()> {
        let sampling = &self.graph.sampling;
        let unit = &sampling.unit.name;
        if self.options.traditional {
            self.write_granularity(self.graph.flat_total, unit, out)?;
        } else {
            let period = format_like_printf_g(1.0 / sampling.rate);
            writeln!(out, "Flat profile:\n\nEach sample counts as {period} {unit}.")?;
        }
        if self.graph.flat_total <= 0.0 {
            writeln!(out, " no time accumulated\n")?;
        }
        let per_call = format!("{prefix}{}/call", sampling.unit.letter.escape_ascii());
        writeln!(out, "  %   cumulative   self              self     total           ")?;
        writeln!(
            out,
            " time {unit:>9.9}  {unit:>8.8}    calls {per_call:>8} {per_call:>8}  name    "
        )
    }

    fn write_flat_row(
        &self,
        symbol: usize,
        sum: f64,
        scale: f64,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let Node { flat_time, calls, .. } = self.graph.nodes[symbol];
        let (rate, total) = (self.graph.sampling.rate, self.graph.flat_total);
        let percent = 100.0 * flat_time.self_time / if total > 0.0 { total } else { 1.0 };
        match self.options.traditional {
            true => {
                write!(out, "{percent:5.1} {:10.2} {:8.2}", sum / rate, flat_time.self_time / rate)?
            }
            false => {
                write!(out, "{percent:6.2} {:9.2} {:8.2}", sum / rate, flat_time.self_time / rate)?
            }
        }
        let per_call = |time: f64| scale * time / rate / calls as f64;
        match calls {
            0 => write!(out, "{:29}", "")?,
            _ => write!(
                out,
                " {calls:8} {:8.2} {:8.2}  ",
                per_call(flat_time.self_time),
                per_call(flat_time.total())
            )?,
        }
        match self.options.traditional {
            true => self.write_reference(symbol, out),
            false => writeln!(out, "{}", self.get_display_name(symbol)),
        }
    }
}

/// C's `%g`, for a number up to 1: six digits, with an exponent below 0.0001.
fn format_like_printf_g(number: f64) -> String {
    let rounded: f64 = format!("{number:.5e}").parse().unwrap_or(number);
    match format!("{rounded:e}").split_once("e-") {
        Some((digits, exponent)) if rounded < 1e-4 => format!("{digits}e-{exponent:0>2}"),
        _ => rounded.to_string(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn periods_are_formatted_as_in_c() {
        let periods =
            [1.0, 100.0, 997.0, 1e4, 3e4, 1e6, 4e9].map(|hz| super::format_like_printf_g(1.0 / hz));
        assert_eq!(
            periods,
            ["1", "0.01", "0.00100301", "0.0001", "3.33333e-05", "1e-06", "2.5e-10"]
        );
    }
}
