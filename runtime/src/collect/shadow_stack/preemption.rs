//! Scales the hooks' calibrated overhead by the thread's run-queue delay.
//!
//! A preemption is as likely in a hook as in any other CPU time. So on a wall clock a thread that
//! waits `d` for each unit of CPU time spends `1 + d` times the calibrated overhead in its hooks.

use crate::state::shadow_frames::HookOverhead;
use callmon_format::settings::Timebase;
use callmon_sys::{clock, process};

/// The moving average covers about this much CPU time: several scheduler time slices.
const WINDOW_NS: u64 = 32_000_000;
/// A correction is reported once the delay it covers exceeds this and a tenth of the CPU time.
const MIN_REPORTED_DELAY_NS: u64 = 50_000_000;

#[derive(Clone, Copy)]
struct Reading {
    wall_ns: u64,
    cpu_ns: u64,
    voluntary_switches: u64,
}

#[derive(Default)]
pub struct Preemption {
    calibrated_overhead: [HookOverhead; 4],
    uses_wall_clock: bool,
    previous: Option<Reading>,
    previous_clock_offset: u64,
    /// Exponentially decaying sums.
    recent_cpu_ns: u64,
    recent_delay_ns: u64,
    /// Sums over the intervals in which hooks ran.
    total_cpu_ns: u64,
    total_delay_ns: u64,
    is_reported: bool,
}

fn read_clocks() -> Option<Reading> {
    Some(Reading {
        voluntary_switches: process::read_resource_usage(libc::RUSAGE_THREAD)?.voluntary_switches,
        wall_ns: clock::read_monotonic_ns(),
        cpu_ns: clock::read(Timebase::ThreadCpu, 0),
    })
}

impl Preemption {
    pub fn set_calibrated_overhead(&mut self, overhead: [HookOverhead; 4], timebase: Timebase) {
        (self.calibrated_overhead, self.uses_wall_clock) =
            (overhead, timebase != Timebase::ThreadCpu);
    }

    pub fn get_calibrated_overhead(&self) -> [HookOverhead; 4] {
        self.calibrated_overhead
    }

    /// The wall clock and the thread's CPU clock at the latest tick, in nanoseconds.
    pub fn get_latest_times(&self) -> Option<(u64, u64)> {
        self.previous.map(|reading| (reading.wall_ns, reading.cpu_ns))
    }

    pub fn scale_overhead(&self) -> [HookOverhead; 4] {
        let cpu_ns = self.recent_cpu_ns.max(1);
        let scale =
            |cost: u64| cost + (cost.saturating_mul(self.recent_delay_ns) + cpu_ns / 2) / cpu_ns;
        self.calibrated_overhead.map(|overhead| HookOverhead {
            entry: scale(overhead.entry),
            exit: scale(overhead.exit),
        })
    }

    /// Adds the interval since the previous timer tick. `clock_offset` changes whenever a hook runs.
    pub fn update(&mut self, is_recording: bool, clock_offset: u64) {
        self.add_reading(
            (self.uses_wall_clock && is_recording).then(read_clocks).flatten(),
            clock_offset,
        );
    }

    fn add_reading(&mut self, current: Option<Reading>, clock_offset: u64) {
        let has_run_hooks =
            core::mem::replace(&mut self.previous_clock_offset, clock_offset) != clock_offset;
        let previous = core::mem::replace(&mut self.previous, current);
        let Some((previous, current)) = previous.zip(current) else { return };
        let cpu_ns = current.cpu_ns.saturating_sub(previous.cpu_ns);
        let off_cpu_ns = current.wall_ns.saturating_sub(previous.wall_ns).saturating_sub(cpu_ns);
        // Blocked time cannot be told from run-queue delay, so such an interval counts as undelayed.
        let has_blocked = current.voluntary_switches != previous.voluntary_switches;
        let delay_ns = if has_blocked { 0 } else { off_cpu_ns };
        let decay = |sum: u64| sum.saturating_mul(WINDOW_NS) / (WINDOW_NS + cpu_ns);
        self.recent_cpu_ns = decay(self.recent_cpu_ns) + cpu_ns;
        self.recent_delay_ns = decay(self.recent_delay_ns) + delay_ns;
        if has_run_hooks {
            self.total_cpu_ns += cpu_ns;
            self.total_delay_ns += delay_ns;
        }
    }

    /// Returns `true` once, when the correction has become large enough to report.
    pub fn take_report(&mut self) -> bool {
        self.total_delay_ns > MIN_REPORTED_DELAY_NS.max(self.total_cpu_ns / 10)
            && !core::mem::replace(&mut self.is_reported, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each of 100 ticks takes 4 ms of CPU time and 12 ms of wall time.
    fn simulate_ticks(switches_per_tick: u64) -> Preemption {
        let mut preemption = Preemption::default();
        preemption
            .set_calibrated_overhead([HookOverhead { entry: 10, exit: 20 }; 4], Timebase::Cycles);
        for tick in 0..100 {
            let (wall_ns, cpu_ns) = (tick * 12_000_000, tick * 4_000_000);
            preemption.add_reading(
                Some(Reading { wall_ns, cpu_ns, voluntary_switches: tick * switches_per_tick }),
                tick,
            );
        }
        preemption
    }

    #[test]
    fn run_queue_delay_scales_the_overhead_and_is_reported_once() {
        let mut preemption = simulate_ticks(0);
        assert_eq!(preemption.scale_overhead()[0], HookOverhead { entry: 30, exit: 60 });
        assert_eq!([preemption.take_report(), preemption.take_report()], [true, false]);
    }

    #[test]
    fn blocked_time_is_not_run_queue_delay() {
        let mut preemption = simulate_ticks(1);
        assert_eq!(preemption.scale_overhead()[0], HookOverhead { entry: 10, exit: 20 });
        assert!(!preemption.take_report());
    }
}
