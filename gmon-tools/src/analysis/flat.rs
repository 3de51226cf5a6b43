//! The flat profile: one row for each function.

use super::tree::{CallTree, Step};
use super::values::MetricValues;
use crate::model::*;
use std::cmp::Reverse;

#[derive(Clone, Debug, PartialEq)]
pub struct FlatRow {
    pub function: FunctionId,
    /// Includes recursive calls. `None` if calls were not counted.
    pub calls: Option<u64>,
    pub self_values: MetricValues,
    /// Includes callees, with recursion counted once.
    pub total: MetricValues,
    pub timing: Option<Timing>,
}

/// The shortest mean duration that the clock resolves: two clock steps.
pub fn compute_min_resolved_ns(profile: &Profile) -> f64 {
    2.0 * profile.metadata.resolution_ns
}

impl FlatRow {
    /// Total time per call. Returns `None` without counted calls.
    pub fn compute_mean_ns(&self) -> Option<f64> {
        self.calls.filter(|&calls| calls > 0).map(|calls| self.total.ns as f64 / calls as f64)
    }

    pub fn compute_calls_per_second(&self, elapsed_seconds: f64) -> Option<f64> {
        self.calls.filter(|_| elapsed_seconds > 0.0).map(|calls| calls as f64 / elapsed_seconds)
    }

    /// Whether the function is timed and its mean duration is below the clock's resolution.
    pub fn is_too_short(&self, profile: &Profile) -> bool {
        self.timing.is_some()
            && self
                .compute_mean_ns()
                .is_some_and(|mean_ns| mean_ns < compute_min_resolved_ns(profile))
    }

    /// Whether it is a function that was called or took time.
    pub fn is_shown(&self, profile: &Profile) -> bool {
        let has_data =
            self.calls.is_some() || !self.total.is_empty() || !self.self_values.is_empty();
        has_data && profile.functions[self.function].kind != FunctionKind::Group
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    SelfTime,
    Total,
    Calls,
    Name,
    Max,
    /// Total time per call.
    Mean,
    /// The self count of the event in this column.
    Event(usize),
}

impl Order {
    pub fn build_sort_key<'a>(self, profile: &'a Profile, row: &FlatRow) -> impl Ord + use<'a> {
        let (self_values, total, calls) =
            (row.self_values.ns, row.total.ns, row.calls.unwrap_or(0));
        let rank = match self {
            Order::SelfTime => [self_values, total, calls],
            Order::Total => [total, self_values, calls],
            Order::Calls => [calls, self_values, total],
            Order::Max => [row.timing.map_or(0, |timing| timing.max_ns), self_values, calls],
            Order::Mean => [total.checked_div(calls).unwrap_or(0), self_values, calls],
            Order::Event(column) => [row.self_values.get_event_count(column), self_values, calls],
            Order::Name => [0; 3],
        };
        (Reverse(rank), &profile.functions[row.function].name)
    }
}

/// A row for every function, indexed by id, including empty rows.
pub fn compute_rows_by_function(profile: &Profile, tree: &CallTree) -> Table<FunctionId, FlatRow> {
    let build_empty_row = |(function, _)| FlatRow {
        function,
        calls: None,
        self_values: MetricValues::default(),
        total: MetricValues::default(),
        timing: None,
    };
    let mut rows: Table<FunctionId, FlatRow> =
        profile.functions.entries().map(build_empty_row).collect();
    let mut recursion_depths = rows.map(|_| 0u32);
    for step in tree.walk() {
        match step {
            Step::Enter(id) => {
                let node = &tree.nodes[id];
                let row = &mut rows[node.function];
                row.self_values.add(&node.self_values);
                row.timing = Timing::merge(row.timing, node.timing);
                if recursion_depths[node.function] == 0 && !tree.is_summarised(profile, node) {
                    row.total.add(&node.total);
                }
                recursion_depths[node.function] += 1;
            }
            Step::Leave(id) => recursion_depths[tree.nodes[id].function] -= 1,
        }
    }
    for summary in &profile.data.summaries {
        let total = &mut rows[profile.locations[summary.callee].function].total;
        // After a regrouping or a focus, summaries can overlap.
        total.ns = total.ns.saturating_add(summary.total_ns).min(tree.total.ns);
    }
    for arc in &profile.data.arcs {
        let calls = &mut rows[profile.locations[arc.callee].function].calls;
        *calls = Some(calls.unwrap_or(0).saturating_add(arc.calls));
    }
    // A call that spans a recording session, a fork or a fiber switch is measured in segments.
    for FlatRow { timing, calls, total, .. } in rows.iter_mut() {
        let mean_ns = total.ns.checked_div(calls.unwrap_or(0)).unwrap_or(0);
        timing.iter_mut().for_each(|timing| timing.max_ns = timing.max_ns.max(mean_ns));
    }
    rows
}

/// The functions that were called or took time.
pub fn compute_rows(profile: &Profile, tree: &CallTree, order: Order) -> Vec<FlatRow> {
    let mut rows: Vec<_> = compute_rows_by_function(profile, tree)
        .into_iter()
        .filter(|row| row.is_shown(profile))
        .collect();
    rows.sort_by_key(|row| order.build_sort_key(profile, row));
    rows
}

/// Whether the timed paths account for every counted call.
pub fn are_all_calls_on_paths(profile: &Profile) -> bool {
    let rows = compute_rows_by_function(profile, &CallTree::from_profile(profile));
    rows.iter().all(|row| row.calls.unwrap_or(0) == row.timing.map_or(0, |timing| timing.calls))
}
