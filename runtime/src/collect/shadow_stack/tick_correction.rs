//! Corrects the calibrated overhead by the share of timer ticks that interrupt a hook.
//!
//! A calibration loop predicts every branch of a summary hook and caches every load, which a real
//! program does not. The ticks sample what the hooks cost in that program.

use crate::state::shadow_frames::HookOverhead;

/// The calibration counts as this many ticks, so that the first few cannot outweigh it.
const PRIOR_TICK_COUNT: f64 = 8.0;
/// The moving average covers about this many ticks in hooks.
const WINDOW_TICK_COUNT: f64 = 2048.0;
/// Its multiples are evenly distributed modulo 1.
const DITHER_STEP: f64 = 0.618_033_988_749_895;

/// One tick's readings. All but `is_in_hook` are cumulative.
#[derive(Clone, Copy)]
pub struct Tick {
    pub is_in_hook: bool,
    pub wall_ns: u64,
    pub cpu_ns: u64,
    pub cycles: u64,
    /// The part of the clock offset that was estimated, and not measured.
    pub estimated_cycles: u64,
}

#[derive(Default)]
pub struct TickCorrection {
    previous: Option<Tick>,
    /// Decaying sums of the hooks' CPU time, according to the ticks and to the calibration.
    sampled_ns: f64,
    calibrated_ns: f64,
    /// The same number of nanoseconds is added to both.
    prior_ns: f64,
    tick_count: u32,
}

pub fn sum_overhead(overhead: [HookOverhead; 4]) -> f64 {
    overhead.iter().map(|overhead| overhead.entry + overhead.exit).sum::<u64>() as f64
}

impl TickCorrection {
    /// Since the previous tick, the hooks have subtracted `scale` times their calibrated overhead.
    pub fn add_tick(&mut self, tick: Option<Tick>, scale: f64) {
        let previous = core::mem::replace(&mut self.previous, tick);
        let Some((previous, tick)) = previous.zip(tick) else { return };
        let get_change = |get: fn(&Tick) -> u64| get(&tick).saturating_sub(get(&previous)) as f64;
        let ns_per_cycle = get_change(|it| it.wall_ns) / get_change(|it| it.cycles);
        let calibrated_ns = get_change(|it| it.estimated_cycles) * ns_per_cycle / scale;
        let cpu_ns = get_change(|it| it.cpu_ns);
        if !calibrated_ns.is_normal() || cpu_ns == 0.0 {
            return;
        }
        self.tick_count = self.tick_count.wrapping_add(1);
        if self.prior_ns == 0.0 {
            self.prior_ns = PRIOR_TICK_COUNT * cpu_ns;
        }
        let decay = 1.0 / (1.0 + calibrated_ns / (WINDOW_TICK_COUNT * cpu_ns));
        self.sampled_ns = self.sampled_ns * decay + if tick.is_in_hook { cpu_ns } else { 0.0 };
        self.calibrated_ns = self.calibrated_ns * decay + calibrated_ns;
    }

    /// One cycle for each hook can be a tenth of the program's time, so the rounding is dithered.
    pub fn correct_overhead(&self, overhead: [HookOverhead; 4]) -> [HookOverhead; 4] {
        if self.prior_ns == 0.0 {
            return overhead;
        }
        let factor = (self.sampled_ns + self.prior_ns) / (self.calibrated_ns + self.prior_ns);
        let phase = f64::from(self.tick_count) * DITHER_STEP;
        let scale = |cost: u64| (cost as f64 * factor + (phase - phase as u64 as f64)) as u64;
        overhead.map(|it| HookOverhead { entry: scale(it.entry), exit: scale(it.exit) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_converges_to_the_share_of_ticks_in_hooks() {
        const CALLS_PER_TICK: u64 = 100_000;
        let calibrated = [HookOverhead { entry: 20, exit: 20 }; 4];
        let (mut correction, mut estimated_cycles) = (TickCorrection::default(), 0);
        // A call takes 50 cycles, of which 45 are in its hooks.
        for index in 1..=2000 {
            let applied = correction.correct_overhead(calibrated);
            estimated_cycles += CALLS_PER_TICK * (applied[0].entry + applied[0].exit);
            let cycles = index * 50 * CALLS_PER_TICK;
            let (is_in_hook, cpu_ns) = (index % 10 != 0, cycles / 2);
            let tick = Tick { is_in_hook, wall_ns: cpu_ns, cpu_ns, cycles, estimated_cycles };
            correction.add_tick(Some(tick), sum_overhead(applied) / sum_overhead(calibrated));
        }
        let cycles_per_call = estimated_cycles as f64 / (2000 * CALLS_PER_TICK) as f64;
        assert!((44.7..45.3).contains(&cycles_per_call), "{cycles_per_call}");
    }
}
