//! The calls of a trace in order, for the reports and exports that show single calls.

use crate::model::*;

/// A trace ordered by call entry time, with one time base for all its processes.
pub struct Timeline<'a> {
    data: &'a Measurements,
    origin_unix_ns: u64,
    /// The number of callers in each stack.
    pub depths: Table<StackId, usize>,
}

impl<'a> Timeline<'a> {
    pub fn from_profile(profile: &'a Profile) -> Self {
        let data = &profile.data;
        let starts = data.processes.iter().map(|process| process.started_unix_ns);
        Self { data, origin_unix_ns: starts.min().unwrap_or(0), depths: compute_depths(data) }
    }

    /// Relative to the start of the first process.
    pub fn get_start_ns(&self, call: &TracedCall) -> u64 {
        let process = &self.data.processes[self.data.threads[call.thread].process];
        (process.started_unix_ns - self.origin_unix_ns).saturating_add(call.start_ns)
    }

    /// Sorted by thread, then by entry time. A caller precedes its callees even at equal
    /// timestamps.
    pub fn list_calls(&self) -> Vec<&'a TracedCall> {
        let mut calls: Vec<_> = self.data.trace.iter().collect();
        calls.sort_by_key(|c| (c.thread, c.start_ns, self.depths[c.stack], c.duration_ns));
        calls
    }
}

/// The number of callers in each stack.
pub fn compute_depths(data: &Measurements) -> Table<StackId, usize> {
    let mut depths: Table<StackId, usize> = Table::default();
    for node in data.stacks.iter() {
        depths.push(node.parent.map_or(0, |parent| depths[parent] + 1));
    }
    depths
}
