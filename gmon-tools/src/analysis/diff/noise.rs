//! Estimates the noise that measurement and the host add to a value.

use super::{DiffRow, Metric, Side};
use crate::analysis::{flat::FlatRow, overview::Overview, values::MetricValues};
use crate::model::{Clock, Mode, Module};

/// In standard deviations. A regression check tests many values, so false positives must be rare.
const Z_SCORE: f64 = 3.5;
/// About one scheduler time slice of another process, or a burst of page faults.
const INTERRUPTION_NS: f64 = 4e6;
/// The relative error of the hook overhead that timed mode subtracts.
const OVERHEAD_ERROR: f64 = 0.25;

/// A real regression can be confined to the hottest functions, so this many are not controls.
const EXCLUDED_TOP_COUNT: usize = 3;
const MIN_CONTROL_FUNCTIONS: usize = 10;

/// The relative difference in host speed, measured on control functions: those with the same build
/// and the same call count on both sides. Returns 0 if there are too few.
pub fn estimate_host_drift([before, after]: &[Side; 2], rows: &[DiffRow]) -> f64 {
    let is_same_build = after.profile.modules.map(|module| {
        let is_same = |other: &Module| other.build_id == module.build_id;
        !module.build_id.is_empty() && before.profile.modules.iter().any(is_same)
    });
    let get_control_times = |row: &DiffRow| {
        let [Some(earlier), Some(later)] = &row.0 else { return None };
        let has_same_calls = earlier.calls?.abs_diff(later.calls?) <= earlier.calls? / 100;
        let times = [earlier.self_values.ns, later.self_values.ns].map(|ns| ns as f64);
        let module = after.profile.functions[later.function].module?;
        (has_same_calls && times != [0.0; 2] && is_same_build[module]).then_some(times)
    };
    let mut controls: Vec<_> = rows.iter().filter_map(get_control_times).collect();
    controls.sort_by(|a, b| (b[0] + b[1]).total_cmp(&(a[0] + a[1])));
    let controls = controls.get(EXCLUDED_TOP_COUNT..).unwrap_or_default();
    let [earlier, later] = [0, 1].map(|side| controls.iter().map(|it| it[side]).sum::<f64>());
    let has_enough_controls = controls.len() >= MIN_CONTROL_FUNCTIONS
        && earlier > before.overview.total.ns as f64 / 4.0
        && later > 0.0;
    if has_enough_controls { earlier.max(later) / earlier.min(later) - 1.0 } else { 0.0 }
}

/// The relative slowdown for each e-fold increase in contention, caused by cache eviction.
const CONTENTION_SLOWDOWN: f64 = 0.05;
/// A run whose elapsed time is this multiple of its CPU time may have shared its processors.
const BUSY_CONTENTION: f64 = 1.25;
/// Contention was seen to make memory-bound code up to 90% slower.
const MAX_BUSY_DRIFT: f64 = 1.0;

/// Elapsed time divided by CPU time, over all threads. It is at least 1.
fn compute_contention(side: &Side) -> f64 {
    let threads = side.overview.threads.iter();
    let cpu_ns: f64 = threads.clone().map(|group| group.cpu_ns as f64).sum();
    let elapsed_ns: f64 = threads.map(|group| group.elapsed_ns as f64).sum();
    if cpu_ns > 0.0 { (elapsed_ns / cpu_ns).max(1.0) } else { 1.0 }
}

/// The relative change in time that CPU contention can explain.
///
/// If the same builds ran the same command with identical call counts on a busy host, the change
/// in total time measures the host. Otherwise only the change in contention is evidence.
pub fn estimate_contention_drift(sides: &[Side; 2], rows: &[DiffRow]) -> f64 {
    let [before, after] = sides;
    let [earlier, later] = sides.each_ref().map(compute_contention);
    let drift = CONTENTION_SLOWDOWN * (later / earlier).ln().abs();
    let is_known_build = |module: &Module| {
        let is_rebuilt =
            |other: &Module| other.name() == module.name() && other.build_id != module.build_id;
        let is_same = |other: &Module| other.build_id == module.build_id;
        let mut modules = before.profile.modules.iter();
        match module.is_executable {
            true => !module.build_id.is_empty() && modules.any(is_same),
            false => !modules.any(is_rebuilt),
        }
    };
    let has_same_calls = |row: &DiffRow| {
        let [earlier, later] = row.0.each_ref().map(|row| row.as_ref().and_then(|row| row.calls));
        earlier == later
    };
    // Only a run has a store. A portable profile may omit the command's arguments.
    let is_run =
        |side: &Side| side.profile.modules.iter().all(|module| module.cache_directory.is_some());
    let is_same_work = before.overview.calls > 0
        && sides.iter().all(is_run)
        && !before.overview.command.is_empty()
        && before.overview.command == after.overview.command
        && after.profile.modules.iter().all(is_known_build)
        && rows.iter().all(has_same_calls);
    let totals = sides.each_ref().map(|side| side.overview.total.ns.max(1) as f64);
    let change = (totals[1] / totals[0]).max(totals[0] / totals[1]) - 1.0;
    let is_host_drift =
        is_same_work && earlier.max(later) > BUSY_CONTENTION && change <= MAX_BUSY_DRIFT;
    if is_host_drift { drift.max(change) } else { drift }
}

/// `value` is the value of `metric` in `values`. `row` is `None` for the profile's total.
pub fn estimate_measurement_noise(
    side: &Side,
    metric: &Metric,
    value: u64,
    values: &MetricValues,
    row: Option<&FlatRow>,
) -> f64 {
    let is_sampled = side.profile.metadata.mode == Mode::Sampled || side.overview.total.samples > 0;
    match metric {
        Metric::Calls => 0.0,
        _ if is_sampled => estimate_sampling_noise(side, metric, value, values.samples),
        Metric::Event { .. } => Z_SCORE * (value as f64).sqrt(),
        _ => estimate_timing_noise(side, values, row),
    }
}

/// The sampling rate is fixed, so the sample count is known and a function's share is binomial.
fn estimate_sampling_noise(side: &Side, metric: &Metric, value: u64, samples: u64) -> f64 {
    let total = &side.overview.total;
    let (value, total_value) = (value as f64, side.get_value(metric, total, None) as f64);
    let min_step = if *metric == Metric::Time { side.profile.metadata.resolution_ns } else { 1.0 };
    let step = match (samples, total.samples) {
        (0, 0) => min_step,
        (0, total_count) => total_value / total_count as f64,
        (count, _) => value / count as f64,
    };
    let period = match metric {
        Metric::Event { name, .. } => {
            let info = &side.profile.metadata;
            let counting = info
                .find_event_column(name)
                .and_then(|column| info.counter_statuses.get(&info.events[column]));
            counting.map(|it| it.period as f64)
        }
        _ => None,
    };
    let step = period.unwrap_or(step).max(min_step);
    let complement = (1.0 - value / total_value.max(1.0)).max(0.0);
    // Adds one sampling period, because a share of 0% or 100% is also uncertain.
    Z_SCORE * (step * value * complement + step * step).sqrt()
}

fn estimate_timing_noise(side: &Side, values: &MetricValues, row: Option<&FlatRow>) -> f64 {
    let (info, overview) = (&side.profile.metadata, &side.overview);
    let calls = row.map_or(0, |row| row.calls.unwrap_or(0)) as f64;
    let share = (values.ns as f64 / overview.total.ns.max(1) as f64)
        .max(calls / overview.calls.max(1) as f64);
    let rounding = Z_SCORE * info.resolution_ns * (calls + 1.0).sqrt();
    // A preemption affects one call, and appears as a maximum duration far above the mean.
    let outlier = row.and_then(|row| {
        let max_ns = row.timing.filter(|_| info.clock != Clock::ThreadCpu)?.max_ns as f64;
        Some((max_ns - row.total.ns as f64 / calls.max(1.0)).clamp(0.0, values.ns as f64))
    });
    let outlier = outlier.unwrap_or(0.0);
    // A busy host causes many preemptions, each in a random function.
    let preemptions = Z_SCORE * (outlier * values.ns as f64 * side.off_cpu_share).sqrt();
    let hooks = OVERHEAD_ERROR * share * info.overhead_ns as f64;
    [rounding, outlier, preemptions, hooks].into_iter().fold(INTERRUPTION_NS, f64::hypot)
}

/// The fraction of a timed run that its threads spent off-CPU.
pub fn compute_off_cpu_share(overview: &Overview) -> f64 {
    let cpu_ns: f64 = overview.threads.iter().map(|group| group.cpu_ns as f64).sum();
    let elapsed_ns = overview.total.ns as f64 + overview.info.overhead_ns as f64;
    (1.0 - cpu_ns / elapsed_ns.max(1.0)).max(0.0)
}
