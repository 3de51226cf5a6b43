//! Event analysis: derived metrics, threshold findings, and diagnostics about accuracy.

use super::values::{MetricValues, sum_self_values_by_function};
use crate::model::*;
use callmon_events::formulas::{FORMULAS, Formula, Rule};
use callmon_events::names::is_same_event;

/// A rule applies only to functions with at least this percentage of the metric's denominator.
pub const MIN_FINDING_PERCENT: u64 = 5;
const MIN_FINDING_COUNT: u64 = 1_000_000;
const MIN_FINDING_SAMPLES: u64 = 20;
const MAX_FINDINGS_PER_METRIC: usize = 3;

/// A formula whose inputs were all counted.
#[derive(Clone, Debug)]
pub struct DerivedMetric {
    pub formula: &'static Formula,
    columns: Vec<usize>,
    pub is_estimate: bool,
    /// False if an input is known only in total.
    pub is_by_function: bool,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub function: String,
    pub formula: &'static Formula,
    pub rule: Rule,
    pub value: f64,
}

impl DerivedMetric {
    pub fn list_available(info: &Metadata) -> Vec<Self> {
        let column = |input: &&str| info.events.iter().position(|name| is_same_event(name, input));
        let mut metrics: Vec<_> = (FORMULAS.iter())
            .filter_map(|formula| {
                let columns: Vec<_> = formula.inputs.iter().map(column).collect::<Option<_>>()?;
                let inputs = || columns.iter().map(|&column| info.get_counter_status(column));
                // Counts from different sets of cores have no ratio.
                let is_comparable = !inputs().any(|it| it.is_partial);
                let is_estimate = inputs().any(|it| it.is_estimate());
                let is_by_function = !inputs().any(|it| it.is_total_only);
                is_comparable.then_some(Self { formula, columns, is_estimate, is_by_function })
            })
            .collect();
        metrics.dedup_by_key(|derived| derived.formula.name);
        metrics
    }

    pub fn list_per_function(info: &Metadata) -> Vec<Self> {
        Self::list_available(info).into_iter().filter(|metric| metric.is_by_function).collect()
    }

    pub fn evaluate(&self, values: &MetricValues) -> Option<f64> {
        let inputs: Vec<_> =
            self.columns.iter().map(|&column| values.get_event_count(column) as f64).collect();
        self.formula.operation.apply(&inputs)
    }
}

/// The functions whose self counts violate a rule, sorted by denominator within each metric.
pub fn detect_findings(
    profile: &Profile,
    derived: &[DerivedMetric],
    total: &MetricValues,
) -> Vec<Finding> {
    if derived.is_empty() {
        return Vec::new();
    }
    let self_values = sum_self_values_by_function(profile);
    let mut findings = Vec::new();
    for metric in derived.iter().filter(|metric| metric.is_by_function) {
        let (formula, denominator) = (metric.formula, metric.columns[1]);
        let Some(rule) = formula.rule else { continue };
        let min_count = (total.get_event_count(denominator) / 100 * MIN_FINDING_PERCENT)
            .max(
                profile
                    .metadata
                    .get_counter_status(denominator)
                    .period
                    .saturating_mul(MIN_FINDING_SAMPLES),
            )
            .max(MIN_FINDING_COUNT);
        let mut candidates: Vec<_> = self_values
            .entries()
            .filter(|(_, self_values)| self_values.get_event_count(denominator) >= min_count)
            .collect();
        candidates.sort_by_key(|(_, self_values)| {
            std::cmp::Reverse(self_values.get_event_count(denominator))
        });
        let found = candidates.into_iter().filter_map(|(id, self_values)| {
            let value = metric.evaluate(self_values)?;
            let violates_rule = if rule.is_above { value > rule.limit } else { value < rule.limit };
            let function = profile.functions[id].name.clone();
            violates_rule.then_some(Finding { function, formula, rule, value })
        });
        findings.extend(found.take(MAX_FINDINGS_PER_METRIC));
    }
    findings
}

/// One interval of a system-wide count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub start_ns: u64,
    pub length_ns: u64,
    /// `None` if the event was not counted.
    pub count: Option<u64>,
    pub is_estimate: bool,
}

impl Interval {
    fn from_readings(counter: &SystemCount, start: SystemReading, end: SystemReading) -> Self {
        let (delta, cpus) = (end.since(start), counter.cpus);
        let SystemReading { count, multiplex_times: turns, .. } = delta;
        // The kernel's `enabled_ns` is read atomically with the count, unlike our clock.
        let get_time_ns = |reading: SystemReading| {
            reading.multiplex_times.enabled_ns.checked_div(cpus).unwrap_or(reading.elapsed_ns)
        };
        // DSU-120 has no cycle register, and a driver that does not know that reads 0 from it.
        let is_unimplemented =
            counter.name.ends_with("/cycles/") && counter.get_last_reading().count == 0;
        Self {
            start_ns: get_time_ns(start),
            length_ns: get_time_ns(delta),
            count: turns.scale_count(count).filter(|_| !is_unimplemented),
            is_estimate: turns.is_multiplexed(),
        }
    }

    pub fn from_total(counter: &SystemCount) -> Self {
        Self::from_readings(counter, SystemReading::default(), counter.get_last_reading())
    }

    pub fn list_intervals(counter: &SystemCount) -> impl Iterator<Item = Self> {
        let starts = [SystemReading::default()].into_iter().chain(counter.readings.iter().copied());
        starts.zip(&counter.readings).map(|(start, &end)| Self::from_readings(counter, start, end))
    }

    pub fn compute_rate(&self) -> Option<f64> {
        Some(self.count.filter(|_| self.length_ns > 0)? as f64 * 1e9 / self.length_ns as f64)
    }
}

/// Diagnostics for events that were estimated or not counted.
pub fn find_diagnostics(profile: &Profile) -> Vec<Diagnostic> {
    use EventProblem::*;
    let info = &profile.metadata;
    let mut diagnostics = Vec::new();
    for problem in [NotCounted, Sampled, Multiplexed, Partial, TotalOnly, MissedThreads, Closed] {
        let is_affected = |(name, counting): &(&String, &CounterStatus)| match problem {
            NotCounted => !info.events.contains(name),
            Sampled => counting.period > 0,
            Multiplexed => counting.is_scaled,
            Partial => counting.is_partial,
            TotalOnly => counting.is_total_only,
            MissedThreads => counting.missed_threads > 0,
            Closed => counting.close_count > 0,
        };
        let describe = |(name, counting): (&String, &CounterStatus)| {
            let parameter = match problem {
                Sampled => counting.period,
                Multiplexed | Partial => {
                    (100.0 * counting.multiplex_times.get_running_fraction()).round() as u64
                }
                MissedThreads => counting.missed_threads,
                NotCounted | TotalOnly | Closed => 0,
            };
            (name.clone(), parameter)
        };
        let events: Vec<_> =
            info.counter_statuses.iter().filter(is_affected).map(describe).collect();
        diagnostics.extend((!events.is_empty()).then_some(Diagnostic::Events { problem, events }));
    }
    if !info.events.is_empty() && info.mode != Mode::Sampled && !profile.data.summaries.is_empty() {
        diagnostics.push(Diagnostic::EventsWithoutPaths);
    }
    diagnostics
}
