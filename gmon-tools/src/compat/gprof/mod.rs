//! GNU gprof's analysis and listings.
//!
//! `tally` (from gmon.out files) or `measured` (from callmon's profiles) fills an [`Analysis`],
//! and `print` writes it. The listings equal GNU gprof's except where docs/gprof.md says.

mod cycles;
mod demangle;
mod graph;
mod lines;
mod link_order;
pub mod measured;
mod nm;
pub mod options;
pub mod print;
mod propagate;
mod static_calls;
pub mod sum;
mod symbol_selection;
mod symspec;
mod table;
pub mod tally;
mod unit_files;

use anyhow::{Result, ensure};
use options::{Options, Report};
use std::collections::BTreeSet;

pub struct Analysis {
    table: table::SymbolTable,
    graph: graph::Graph,
    filters: symspec::Filters,
    objects: Option<nm::ObjectMap>,
    /// Which of the flat profile and the call graph the data allows.
    available: BTreeSet<Report>,
    is_measured: bool,
    pub warnings: Vec<String>,
}

impl Analysis {
    fn select_reports(&self, options: &Options) -> Result<BTreeSet<Report>> {
        if options.reports.is_empty() {
            let counts = BTreeSet::from([Report::Counts]);
            let defaults = if self.available.is_empty() { &counts } else { &self.available };
            return Ok(defaults - &options.declined);
        }
        let lacks = |report| options.reports.contains(&report) && !self.available.contains(&report);
        ensure!(!lacks(Report::Flat), "the profile has no histogram; -q shows its calls");
        ensure!(
            !lacks(Report::Graph),
            "the profile has no call-graph data; compile the program with -pg, or use -p"
        );
        Ok(options.reports.clone())
    }
}
