//! Paired measurement, which cancels the slow drift of a shared host.

use crate::generate::Random;
use crate::job::Usage;
use anyhow::Result;

/// `values` must not be empty.
pub fn compute_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// Measures `N` jobs, of which job 0 is the baseline. Each round runs the other jobs in shuffled
/// order, each between two baseline runs. A job's time is the median of its ratios to the mean of
/// those two runs, multiplied by the baseline's median. Its memory is a plain median.
pub fn measure_paired<const N: usize>(
    round_count: u32,
    mut measure_job: impl FnMut(usize) -> Result<Usage>,
) -> Result<[Usage; N]> {
    let (mut random, mut order) = (Random::default(), Vec::from_iter(1..N));
    let mut previous = measure_job(0)?;
    // Absolute times for the baseline, and time ratios for the other jobs.
    let mut samples = [const { Vec::new() }; N];
    samples[0].push(previous);
    for _ in 0..round_count {
        for end in (1..order.len()).rev() {
            order.swap(end, random.next_below(end as u64 + 1) as usize);
        }
        if order.is_empty() {
            samples[0].push(measure_job(0)?);
        }
        for &index in &order {
            let (usage, next) = (measure_job(index)?, measure_job(0)?);
            samples[index].push(Usage {
                seconds: 2.0 * usage.seconds / (previous.seconds + next.seconds),
                cpu_seconds: 2.0 * usage.cpu_seconds / (previous.cpu_seconds + next.cpu_seconds),
                ..usage
            });
            samples[0].push(next);
            previous = next;
        }
    }
    let mut medians = samples.map(|samples| {
        let select_median =
            |get_field: fn(&Usage) -> f64| compute_median(samples.iter().map(get_field).collect());
        Usage {
            seconds: select_median(|usage| usage.seconds),
            cpu_seconds: select_median(|usage| usage.cpu_seconds),
            peak_mib: select_median(|usage| usage.peak_mib),
        }
    });
    let baseline = medians[0];
    for usage in &mut medians[1..] {
        usage.seconds *= baseline.seconds;
        usage.cpu_seconds *= baseline.cpu_seconds;
    }
    Ok(medians)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn linear_drift_and_one_outlier_do_not_change_the_ratios() {
        let mut run_count = 0;
        let [baseline, double, triple] = measure_paired(5, |index| {
            run_count += 1;
            let outlier_factor = if run_count == 4 { 100 } else { 1 };
            let seconds = ((index + 1) * run_count * outlier_factor) as f64;
            Ok(Usage { seconds, cpu_seconds: seconds, peak_mib: index as f64 })
        })
        .unwrap();
        assert_eq!(
            [double.seconds, triple.seconds].map(|time| time / baseline.seconds),
            [2.0, 3.0]
        );
        assert_eq!((run_count, triple.peak_mib), (21, 2.0));
    }
}
