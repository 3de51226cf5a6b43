//! Keeps the hooks' overhead up to date. A busy sibling hyperthread can double it for a while, and
//! what was measured then would later erase the times of short functions.

use super::ShadowStack;
use super::probes::{CALLS_PER_MEASUREMENT, Calibration, Probes};
use super::tick_correction::{Tick, sum_overhead};
use crate::collect::Context;
use crate::collect::options::SessionConfig;
use crate::state::hook_state::{HookMode, HookState};
use crate::state::runtime_code;
use crate::state::shadow_frames::{ActiveStack, HookOverhead};
use callmon_format::diagnostics::DiagnosticCode;
use callmon_format::settings::Timebase;
use callmon_sys::{clock, compute_hash};
use core::cell::Cell;

/// Limits the measuring to at most a hundredth of what the hooks cost.
const CALLS_BETWEEN_MEASUREMENTS: u64 = 200 * CALLS_PER_MEASUREMENT;

/// The latest measurement, for new threads to start with, and a hash of what it depends on.
#[derive(Clone, Copy, Default)]
pub struct OverheadCache(Option<(u64, Calibration)>);

fn set_overhead(stack: ActiveStack, overhead: [HookOverhead; 4]) {
    stack.tls.overhead.iter().zip(overhead).for_each(|(cell, value)| cell.set(value));
}

impl ShadowStack {
    /// Learns the hooks' overhead, at the first moment when the session is not paused. The
    /// `&mut OverheadCache` shows that the sessions' lock is held, so the hook state is constant.
    pub fn calibrate(
        &self,
        context: &Context<'_>,
        session: &SessionConfig,
        probes: &Probes,
        cache: &mut OverheadCache,
    ) {
        let Some(stack) = self.get_active() else { return };
        // The hooks do nothing during a pause.
        if self.recalibration_offset.get().is_some() || session.is_paused() {
            return;
        }
        let (mode, timebase) = (HookState::load().get_mode(), session.options.timebase);
        let key = compute_hash((
            mode,
            timebase as u32,
            &session.options.events,
            self.is_summarizing.get(),
        ));
        let cached = cache
            .0
            .filter(|&(cached_key, _)| cached_key == key)
            .map(|(_, calibration)| calibration);
        let Some(calibration) =
            cached.or_else(|| self.measure_overhead(context, stack, probes, timebase))
        else {
            return;
        };
        cache.0 = Some((key, calibration));
        let mut preemption = self.preemption.borrow_mut(context.blocked);
        preemption.set_calibrated_overhead(calibration.overhead, timebase);
        let correction = self.tick_correction.borrow_mut(context.blocked);
        set_overhead(stack, correction.correct_overhead(preemption.scale_overhead()));
        self.recalibration_offset.set(Some(
            stack.record.clock_offset.get() + CALLS_BETWEEN_MEASUREMENTS * calibration.call_cost,
        ));
    }

    pub fn recalibrate(
        &self,
        context: &Context<'_>,
        session: &SessionConfig,
        probes: &Probes,
        cache: &mut OverheadCache,
    ) {
        *cache = OverheadCache::default();
        self.recalibration_offset.set(None);
        self.calibrate(context, session, probes, cache);
    }

    /// Returns whether the next slow path should call `recalibrate`, and resets the request.
    #[inline(always)]
    pub fn take_recalibration_request(&self) -> bool {
        self.is_overhead_stale.get() && self.is_overhead_stale.take()
    }

    /// `pc`, where the tick interrupted the thread, may be in a hook, so the measuring is left to the next one.
    pub fn handle_tick(&self, context: &Context<'_>, pc: usize) {
        let Some((stack, due_offset)) = self.get_active().zip(self.recalibration_offset.get())
        else {
            return;
        };
        let (mut preemption, offset) =
            (self.preemption.borrow_mut(context.blocked), stack.record.clock_offset.get());
        preemption.update(HookState::load().is_timed(), offset);
        // Only the assembly hooks are known to call nothing outside `runtime_code`.
        let is_corrected = cfg!(target_arch = "x86_64")
            && self.is_summarizing.get()
            && HookState::load().get_mode() == HookMode::TimedByCycles;
        let times = preemption.get_latest_times().filter(|_| is_corrected);
        let tick = times.map(|(wall_ns, cpu_ns)| Tick {
            is_in_hook: runtime_code::contains(pc) && !stack.tls.is_clock_stopped.get(),
            wall_ns,
            cpu_ns,
            cycles: clock::read(Timebase::Cycles, 0),
            estimated_cycles: offset.wrapping_sub(stack.tls.stopped_time.get()),
        });
        let scale = sum_overhead(stack.tls.overhead.each_ref().map(Cell::get))
            / sum_overhead(preemption.get_calibrated_overhead());
        let mut correction = self.tick_correction.borrow_mut(context.blocked);
        correction.add_tick(tick, scale);
        set_overhead(stack, correction.correct_overhead(preemption.scale_overhead()));
        if preemption.take_report() {
            context.recording.profile.add_diagnostic(
                context.blocked,
                DiagnosticCode::PreemptionEstimated,
                "",
            );
        }
        self.is_overhead_stale.update(|is_stale| is_stale || offset >= due_offset);
    }
}
