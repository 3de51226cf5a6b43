//! The call graph: for each entry its callers, its own line, then its callees.

use super::{Listing, SectionWriter};
use crate::compat::gprof::graph::{Edge, Node, Time};
use std::cmp::Ordering;
use std::io::{self, Write};

const HEADER: &str = "index % time    self  children    called     name\n";
const TRADITIONAL_HEADER: &str = concat!(
    "                                  called/total       parents \n",
    "index  %time    self descendants  called+self    name    \tindex\n",
    "                                  called/total       children\n\n",
);
const SEPARATOR: &str = "-----------------------------------------------\n";

impl Listing<'_> {
    pub(super) fn write_call_graph(
        &self,
        sections: &mut SectionWriter<impl Write>,
    ) -> io::Result<()> {
        let (traditional, is_measured) = (self.options.traditional, self.analysis.is_measured);
        let times =
            if is_measured { include_str!("measured.txt") } else { include_str!("estimated.txt") };
        let explanation = format!("{}\n{times}", include_str!("call_graph.txt"));
        if traditional {
            self.write_explanation(
                &format!("\n\ncall graph profile:\n\n{explanation}"),
                &mut sections.out,
            )?;
        }
        let out = sections.start_section()?;
        self.write_graph_header(out)?;
        for &entry in self.graph.ranking.iter().filter(|&&entry| self.has_entry(entry)) {
            match entry.checked_sub(self.symbols.len()) {
                Some(cycle) => self.write_cycle_entry(entry, &self.graph.cycles[cycle], out)?,
                None => self.write_function_entry(entry, out)?,
            }
            if traditional {
                writeln!(out, "\n{SEPARATOR}")?
            } else {
                out.write_all(SEPARATOR.as_bytes())?
            }
        }
        match traditional || self.options.brief {
            true => Ok(()),
            false => self.write_explanation(&explanation, out),
        }
    }

    fn write_graph_header(&self, out: &mut impl Write) -> io::Result<()> {
        match (self.options.traditional, self.options.brief) {
            (true, _) => {}
            (false, true) => writeln!(out, "\t\t\tCall graph\n")?,
            (false, false) => writeln!(out, "\t\t     Call graph (explanation follows)\n")?,
        }
        self.write_granularity(self.graph.graph_total, "seconds", out)?;
        if self.graph.graph_total <= 0.0 {
            writeln!(out, " no time propagated\n")?;
        }
        write!(out, "{}", if self.options.traditional { TRADITIONAL_HEADER } else { HEADER })
    }

    fn has_entry(&self, entry: usize) -> bool {
        let node = &self.graph.nodes[entry];
        let is_used = node.calls != 0 || node.inner_calls != 0 || node.graph_time.total() != 0.0;
        let is_function = self.symbols.get(entry).is_some_and(|symbol| symbol.is_function);
        node.is_visible
            && (is_used || self.options.show_unused)
            && (is_function || !self.options.by_line)
    }

    fn write_cycle_entry(
        &self,
        cycle: usize,
        members: &[usize],
        out: &mut impl Write,
    ) -> io::Result<()> {
        let nodes = &self.graph.nodes;
        self.write_entry_start(&nodes[cycle], out)?;
        write_calls(&nodes[cycle], out)?;
        let number = nodes[cycle].number;
        writeln!(out, " <cycle {} as a whole> [{number}]", self.get_cycle_number(cycle))?;

        let all_calls = |node: &Node| node.calls.saturating_add(node.inner_calls);
        let mut members = members.to_vec();
        members.sort_by(|&a, &b| {
            let (a, b) = (&nodes[a], &nodes[b]);
            b.graph_time
                .total()
                .total_cmp(&a.graph_time.total())
                .then(all_calls(b).cmp(&all_calls(a)))
        });
        for member in members {
            write!(out, "{:12}", "")?;
            self.write_times(Some(nodes[member].graph_time), out)?;
            write_calls(&nodes[member], out)?;
            write!(out, "     ")?;
            self.write_reference(member, out)?;
        }
        Ok(())
    }

    fn write_function_entry(&self, function: usize, out: &mut impl Write) -> io::Result<()> {
        let node = &self.graph.nodes[function];
        let arcs = |indices: &[u32]| -> Vec<Edge> {
            indices.iter().map(|&index| self.graph.arcs[index as usize]).collect()
        };
        let (mut callers, mut callees) = (arcs(&node.incoming), arcs(&node.outgoing));
        callers.sort_by(compare_arcs);
        callees.sort_by(|a, b| compare_arcs(b, a));

        if callers.is_empty() {
            write!(out, "{:12}", "")?;
            self.write_times(None, out)?;
            writeln!(out, "{:21}<spontaneous>", "")?;
        }
        callers.iter().try_for_each(|arc| self.write_arc_line(arc, arc.caller, out))?;
        self.write_entry_start(node, out)?;
        match node.calls != 0 || node.inner_calls != 0 {
            true => write_calls(node, out)?,
            false => write!(out, "{:16}", "")?,
        }
        write!(out, " ")?;
        self.write_reference(function, out)?;
        callees.iter().try_for_each(|arc| self.write_arc_line(arc, arc.callee, out))
    }

    fn write_arc_line(&self, arc: &Edge, other_end: usize, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&[b' '; 12])?;
        if arc.is_recursive {
            self.write_times(None, out)?;
            write!(out, " {:7}             ", arc.count)?;
        } else {
            self.write_times(Some(arc.time), out)?;
            let all = self.graph.nodes[self.graph.get_representative(arc.callee)].calls;
            let callee = &self.graph.nodes[arc.callee];
            // Tools such as gprof2dot divide a callee's time by this ratio, and ignore the times.
            let (count, all) = match self.analysis.is_measured
                && all == 0
                && callee.incoming.len() > 1
            {
                true => (arc.time.total().ceil() as u64, callee.graph_time.total().ceil() as u64),
                false => (arc.count, all),
            };
            write!(out, " {count:7}/{all:<7}     ")?;
        }
        self.write_reference(other_end, out)
    }

    /// The first column is truncated to six characters, as in GNU gprof; the line's end has the
    /// number.
    fn write_entry_start(&self, node: &Node, out: &mut impl Write) -> io::Result<()> {
        let total = if self.graph.graph_total > 0.0 { self.graph.graph_total } else { 1.0 };
        let percent = 100.0 * node.graph_time.total() / total;
        write!(out, "{:<6.6} {percent:5.1}", format!("[{}]", node.number))?;
        self.write_times(Some(node.graph_time), out)
    }

    fn write_times(&self, time: Option<Time>, out: &mut impl Write) -> io::Result<()> {
        let (rate, width) =
            (self.graph.sampling.rate, if self.options.traditional { 11 } else { 7 });
        match time {
            Some(time) => {
                write!(out, " {:7.2} {:width$.2}", time.self_time / rate, time.children / rate)
            }
            None => out.write_all(&[b' '; 20][..9 + width]),
        }
    }
}

fn write_calls(node: &Node, out: &mut impl Write) -> io::Result<()> {
    match node.inner_calls {
        0 => write!(out, " {:7}        ", node.calls),
        inner => write!(out, " {:7}+{inner:<7}", node.calls),
    }
}

/// Self-recursive arcs sort first, then arcs within a cycle, then the others.
fn compare_arcs(a: &Edge, b: &Edge) -> Ordering {
    let class = |arc: &Edge| (arc.caller != arc.callee, !arc.is_recursive);
    (class(a).cmp(&class(b)))
        .then(a.time.total().total_cmp(&b.time.total()))
        .then(a.count.cmp(&b.count))
}
