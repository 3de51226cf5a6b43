//! Compares a profile with a baseline. Functions are matched by name.

mod noise;
mod notes;
#[cfg(test)]
mod tests;

use super::flat::{self, FlatRow, Order};
use super::metric::Metric;
use super::overview::Overview;
use super::tree::CallTree;
use super::values::MetricValues;
use crate::model::*;
use std::collections::BTreeMap;

pub use notes::ComparisonNote;

/// One of the two profiles. No two of its functions have the same name and group.
pub struct Side {
    pub profile: Profile,
    pub overview: Overview,
    pub tree: CallTree,
    off_cpu_share: f64,
}

impl Side {
    pub fn from_profile(profile: Profile) -> Self {
        let (overview, tree) = (Overview::from_profile(&profile), CallTree::from_profile(&profile));
        Self { off_cpu_share: noise::compute_off_cpu_share(&overview), overview, tree, profile }
    }

    fn get_value(&self, metric: &Metric, values: &MetricValues, calls: Option<u64>) -> u64 {
        match metric {
            Metric::Calls => calls.unwrap_or(0),
            _ => metric
                .find_in_profile(&self.profile.metadata)
                .map_or(0, |metric| metric.get_value(values)),
        }
    }
}

/// Self (exclusive) or total (inclusive) cost. Call counts are the same for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CostKind {
    SelfCost,
    Total,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub before: u64,
    pub after: u64,
    /// The largest difference that is expected between two runs of one program.
    pub noise: f64,
}

impl Change {
    pub fn difference(self) -> f64 {
        (i128::from(self.after) - i128::from(self.before)) as f64
    }

    /// Returns `None` for an increase from zero.
    pub fn compute_percent(self) -> Option<f64> {
        (self.before > 0 || self.after == 0)
            .then(|| 100.0 * self.difference() / self.before.max(1) as f64)
    }

    pub fn is_zero(self) -> bool {
        (self.before, self.after) == (0, 0)
    }

    pub fn is_significant(self) -> bool {
        self.difference().abs() > self.noise
    }

    fn exceeds_percent(self, percent: f64) -> bool {
        (self.difference() - self.noise) * 100.0 > percent * self.before as f64
    }
}

/// The result of comparing one function in one metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeStatus {
    Added,
    Removed,
    Unchanged,
    NotSignificant,
    Regressed,
    Improved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Both,
    Added,
    Removed,
}

/// A function's rows before and after. At least one is `Some`.
pub struct DiffRow(pub [Option<FlatRow>; 2]);

pub struct Comparison {
    /// The baseline, then the profile that is compared with it.
    pub sides: [Side; 2],
    pub rows: Vec<DiffRow>,
    /// The relative run-to-run variation of any time, independent of the sample count.
    drift: f64,
    /// The additional relative difference that was observed in the host's speed.
    observed_drift: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct RegressionThreshold {
    pub percent: f64,
    /// Functions under this percentage of the later profile's total are not checked.
    pub min_share_percent: f64,
}

/// An increase that exceeds a `RegressionThreshold`.
pub struct Regression<'a> {
    /// `None` for the profile's total.
    pub function: Option<(&'a DiffRow, CostKind)>,
    pub change: Change,
}

impl Comparison {
    pub fn from_sides(sides: [Side; 2], drift: f64) -> Self {
        let mut by_name = BTreeMap::<_, [_; 2]>::new();
        for (index, Side { profile, tree, .. }) in sides.iter().enumerate() {
            for row in flat::compute_rows(profile, tree, Order::Name) {
                let function = &profile.functions[row.function];
                by_name.entry((&function.name, &function.group)).or_default()[index] = Some(row);
            }
        }
        let rows: Vec<_> = by_name.into_values().map(DiffRow).collect();
        let observed_drift = noise::estimate_host_drift(&sides, &rows)
            .max(noise::estimate_contention_drift(&sides, &rows));
        Self { observed_drift, sides, rows, drift }
    }

    /// Returns the function from the later profile if it has one, otherwise from the baseline.
    pub fn get_function(&self, row: &DiffRow) -> (&Profile, FunctionId) {
        let mut latest_first = self.sides.iter().zip(&row.0).rev();
        let found =
            latest_first.find_map(|(side, row)| Some((&side.profile, row.as_ref()?.function)));
        found.expect("a DiffRow has a row in at least one profile")
    }

    /// The events that both profiles counted.
    pub fn list_common_events(&self) -> impl Iterator<Item = Metric> {
        let [before, after] = self.sides.each_ref().map(|side| &side.profile.metadata);
        let events =
            (0..before.events.len()).map(|column| Metric::from_event_column(before, column));
        events.filter(|event| event.find_in_profile(after).is_some())
    }

    pub fn list_metrics(&self) -> impl Iterator<Item = Metric> {
        [Metric::Time, Metric::Calls].into_iter().chain(self.list_common_events())
    }

    fn compute_values_change(
        &self,
        metric: &Metric,
        operands: [(&MetricValues, Option<&FlatRow>); 2],
    ) -> Change {
        let [before, after] = [0, 1].map(|index| {
            let (side, (values, row)) = (&self.sides[index], operands[index]);
            let value = side.get_value(metric, values, row.and_then(|row| row.calls));
            (value, noise::estimate_measurement_noise(side, metric, value, values, row))
        });
        let min_value = before.0.min(after.0) as f64;
        let noise = before.1.hypot(after.1).hypot(self.drift * min_value);
        let noise = match metric {
            Metric::Calls => 0.0,
            Metric::Event { .. } => noise,
            _ => noise + self.observed_drift * min_value,
        };
        Change { before: before.0, after: after.0, noise }
    }

    pub fn compute_change(&self, row: &DiffRow, metric: &Metric, cost_kind: CostKind) -> Change {
        let zero_values = MetricValues::default();
        let operands = row.0.each_ref().map(|row| match (row, cost_kind) {
            (Some(row), CostKind::SelfCost) => (&row.self_values, Some(row)),
            (Some(row), CostKind::Total) => (&row.total, Some(row)),
            (None, _) => (&zero_values, None),
        });
        self.compute_values_change(metric, operands)
    }

    pub fn compute_total_change(&self, metric: &Metric) -> Change {
        let [before, after] = self.sides.each_ref().map(|side| &side.overview);
        match metric {
            Metric::Calls => Change { before: before.calls, after: after.calls, noise: 0.0 },
            _ => self.compute_values_change(metric, [(&before.total, None), (&after.total, None)]),
        }
    }

    /// Only counted calls show that a function did not run: samples can miss it.
    pub fn get_presence(&self, row: &DiffRow) -> Presence {
        let [has_calls_before, has_calls_after] =
            self.sides.each_ref().map(|it| it.overview.calls > 0);
        match &row.0 {
            [None, Some(only)] if only.calls.is_some() && has_calls_before => Presence::Added,
            [Some(only), None] if only.calls.is_some() && has_calls_after => Presence::Removed,
            _ => Presence::Both,
        }
    }

    pub fn classify_change(
        &self,
        row: &DiffRow,
        metric: &Metric,
        cost_kind: CostKind,
    ) -> ChangeStatus {
        let change = self.compute_change(row, metric, cost_kind);
        match self.get_presence(row) {
            Presence::Added => ChangeStatus::Added,
            Presence::Removed => ChangeStatus::Removed,
            Presence::Both if change.after == change.before => ChangeStatus::Unchanged,
            Presence::Both if !change.is_significant() => ChangeStatus::NotSignificant,
            Presence::Both if change.after > change.before => ChangeStatus::Regressed,
            Presence::Both => ChangeStatus::Improved,
        }
    }

    /// Moves to the end the rows that are zero on both sides and have no significant change in any
    /// other metric. Returns the number of remaining rows.
    pub fn partition_relevant_rows(&mut self, metric: &Metric, cost_kind: CostKind) -> usize {
        let (relevant, others): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.rows).into_iter().partition(|row| {
                !self.compute_change(row, metric, cost_kind).is_zero()
                    || self
                        .list_metrics()
                        .any(|other| self.compute_change(row, &other, cost_kind).is_significant())
            });
        let count = relevant.len();
        self.rows = relevant.into_iter().chain(others).collect();
        count
    }

    /// Sorts significant changes first, then by absolute difference, descending.
    pub fn sort_rows(&mut self, metric: &Metric, cost_kind: CostKind) {
        let mut rows = std::mem::take(&mut self.rows);
        rows.sort_by_cached_key(|row| {
            let get_sort_key = |metric, cost_kind| {
                let change = self.compute_change(row, metric, cost_kind);
                (change.is_significant(), change.after.abs_diff(change.before))
            };
            std::cmp::Reverse((
                get_sort_key(metric, cost_kind),
                get_sort_key(&Metric::Calls, cost_kind),
            ))
        });
        self.rows = rows;
    }

    /// An added function may be a renamed one, so it counts only in its callers' totals.
    pub fn find_regressions<'a>(
        &'a self,
        metric: &Metric,
        threshold: RegressionThreshold,
    ) -> Vec<Regression<'a>> {
        let total_change = self.compute_total_change(metric);
        let min_value = total_change.after as f64 * threshold.min_share_percent / 100.0;
        let find_function_regression = |row: &'a DiffRow| {
            let changes = [CostKind::SelfCost, CostKind::Total]
                .map(|cost_kind| (cost_kind, self.compute_change(row, metric, cost_kind)));
            let (cost_kind, change) = changes.into_iter().find(|(_, change)| {
                change.after as f64 >= min_value && change.exceeds_percent(threshold.percent)
            })?;
            row.0[0].is_some().then_some(Regression { function: Some((row, cost_kind)), change })
        };
        let total_regression = total_change
            .exceeds_percent(threshold.percent)
            .then_some(Regression { function: None, change: total_change });
        total_regression
            .into_iter()
            .chain(self.rows.iter().filter_map(find_function_regression))
            .collect()
    }
}
