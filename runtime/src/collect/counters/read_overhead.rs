//! What the runtime adds to a counter between its last reading in one hook and its first in the next.

use crate::profile_file::records::SharedU64;
use core::cell::Cell;

/// The calibration's intervals are averaged in groups of this size. The median of the first
/// groups' means is used, since an interrupt can raise any one.
const INTERVALS_PER_GROUP: usize = 100;
const GROUP_COUNT: usize = 9;

pub struct ReadOverhead {
    estimate: Cell<u64>,
    group_sums: [Cell<u64>; GROUP_COUNT],
    interval_count: Cell<usize>,
}

impl Default for ReadOverhead {
    fn default() -> Self {
        let (group_sums, interval_count) = Default::default();
        Self { estimate: Cell::new(u64::MAX), group_sums, interval_count }
    }
}

impl ReadOverhead {
    /// `change` is that between two consecutive readings, which serves until a calibration.
    pub fn lower_to(&self, change: u64) {
        self.estimate.update(|estimate| estimate.min(change));
    }

    /// `change` is that between two hooks of an empty function.
    pub fn add_probe_interval(&self, change: u64) {
        let index = self.interval_count.replace(self.interval_count.get() + 1);
        if let Some(sum) = self.group_sums.get(index / INTERVALS_PER_GROUP) {
            sum.update(|sum| sum.saturating_add(change));
        }
    }

    pub fn finish_calibration(&self) {
        let mut sums = self.group_sums.each_ref().map(Cell::take);
        if self.interval_count.take() >= GROUP_COUNT * INTERVALS_PER_GROUP {
            sums.sort_unstable();
            self.estimate.set(sums[GROUP_COUNT / 2] / INTERVALS_PER_GROUP as u64);
        }
    }

    /// Adds the program's part of `change`, times `weight`, to `total`. That part can be negative,
    /// or else the overhead's variance would accumulate in functions with many calls.
    #[inline]
    pub fn add_corrected(&self, total: &SharedU64, change: u64, weight: u64) {
        let estimate = self.estimate.get();
        if change > estimate {
            total.fetch_add((change - estimate).wrapping_mul(weight));
        } else if change > 0 && change < estimate {
            // A counter that has not changed was not scheduled, and so has no overhead.
            total.set(total.get().saturating_sub((estimate - change).saturating_mul(weight)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calibration_ignores_an_interrupted_group_and_noise_cancels() {
        let overhead = ReadOverhead::default();
        overhead.lower_to(70);
        overhead.add_probe_interval(1_000_000);
        (1..GROUP_COUNT * INTERVALS_PER_GROUP).for_each(|_| overhead.add_probe_interval(100));
        overhead.finish_calibration();
        let total = SharedU64::default();
        let totals = [90, 110, 95, 0, 95, 600].map(|change| {
            overhead.add_corrected(&total, change, 2);
            total.get()
        });
        assert_eq!(totals, [0, 20, 10, 10, 0, 1000]);
    }
}
