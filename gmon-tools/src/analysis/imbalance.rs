//! Load imbalance: the distribution of each function's cost over tasks (processes, ranks or
//! threads).

use super::flat::{self, FlatRow, Order};
use super::tree::CallTree;
use crate::model::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The groups of a split profile, and the number of tasks that each represents.
pub type GroupSizes = BTreeMap<Arc<str>, u64>;

/// One value's distribution over all tasks. A task that lacks the function counts as 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Distribution {
    pub min: u64,
    pub mean: f64,
    pub max: u64,
    /// The group with the maximum.
    pub max_group: Option<Arc<str>>,
}

impl Distribution {
    fn from_sums<'a>(
        sums: impl Iterator<Item = (&'a Arc<str>, u64)>,
        group_sizes: &GroupSizes,
        task_count: u64,
    ) -> Self {
        let (mut distribution, mut covered_count) =
            (Self { min: u64::MAX, ..Self::default() }, 0u64);
        for (group, sum) in sums {
            let count = group_sizes.get(group).map_or(1, |&count| count.max(1));
            let per_task = sum / count;
            covered_count = covered_count.saturating_add(count);
            distribution.mean += sum as f64 / task_count.max(1) as f64;
            distribution.min = distribution.min.min(per_task);
            if per_task > distribution.max {
                (distribution.max, distribution.max_group) = (per_task, Some(group.clone()));
            }
        }
        Self {
            min: if covered_count < task_count.max(1) { 0 } else { distribution.min },
            ..distribution
        }
    }

    /// The maximum divided by the mean, so 1 is perfect balance.
    pub fn compute_imbalance(&self) -> Option<f64> {
        (self.mean > 0.0).then(|| self.max as f64 / self.mean)
    }
}

pub struct ImbalanceRow {
    /// Summed over all tasks. Its function is an arbitrary group's copy.
    pub sum: FlatRow,
    pub self_values: Distribution,
    pub total: Distribution,
    pub calls: Option<Distribution>,
}

pub struct LoadImbalance {
    /// The number of processes or threads.
    pub task_count: u64,
    /// The distribution of the tasks' total time.
    pub task_time: Distribution,
    pub rows: Vec<ImbalanceRow>,
}

impl LoadImbalance {
    /// `profile` must be split so that each group in `group_sizes` has its own copy of the
    /// functions.
    pub fn from_profile(profile: &Profile, group_sizes: &GroupSizes, order: Order) -> Self {
        let task_count =
            group_sizes.values().fold(0u64, |sum, &count| sum.saturating_add(count.max(1)));
        let mut copies: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut group_totals: BTreeMap<_, u64> = BTreeMap::new();
        for row in flat::compute_rows(profile, &CallTree::from_profile(profile), Order::Name) {
            let Function { name, module, address, group, .. } = &profile.functions[row.function];
            let Some(group) = group else { continue };
            let group_total = group_totals.entry(group).or_default();
            *group_total = group_total.saturating_add(row.self_values.ns);
            copies.entry((name, module, address)).or_default().push((group, row));
        }
        let build_row = |copies: Vec<(&Arc<str>, FlatRow)>| {
            let distribution = |value: fn(&FlatRow) -> u64| {
                Distribution::from_sums(
                    copies.iter().map(|(group, row)| (*group, value(row))),
                    group_sizes,
                    task_count,
                )
            };
            let (self_values, total) =
                (distribution(|row| row.self_values.ns), distribution(|row| row.total.ns));
            let calls = distribution(|row| row.calls.unwrap_or(0));
            let sum = copies.into_iter().map(|(_, row)| row).reduce(add_rows)?;
            Some(ImbalanceRow { self_values, total, calls: sum.calls.map(|_| calls), sum })
        };
        let mut rows: Vec<_> = copies.into_values().filter_map(build_row).collect();
        rows.sort_by_key(|row| (order.build_sort_key(profile, &row.sum), row.sum.function));
        Self {
            task_count,
            task_time: Distribution::from_sums(group_totals.into_iter(), group_sizes, task_count),
            rows,
        }
    }
}

fn add_rows(mut sum: FlatRow, row: FlatRow) -> FlatRow {
    sum.self_values.add(&row.self_values);
    sum.total.add(&row.total);
    let calls = sum.calls.into_iter().chain(row.calls).reduce(u64::saturating_add);
    FlatRow { calls, timing: Timing::merge(sum.timing, row.timing), ..sum }
}
