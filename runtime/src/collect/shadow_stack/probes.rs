//! Measures the hooks' overhead, by timing an empty function through the real hooks.

use super::{DetachedNode, ShadowStack};
use crate::collect::Context;
use crate::profile_file::Entry;
use crate::profile_file::records::{ThreadRecord, TracedCallRecord};
use crate::state::cache::Cache;
use crate::state::cache_keys::SummaryArcKey;
use crate::state::hook_context::{HookContext, HookKind};
use crate::state::hook_state::HookState;
use crate::state::shadow_frames::{ActiveStack, Frame, FrameSummary, HookOverhead};
use crate::state::tls::{Activity, HookTls};
use callmon_format::records::path;
use callmon_format::settings::Timebase;
use callmon_sys::signals::SignalsBlocked;
use callmon_sys::{arena, clock};
use core::hint::black_box;

const ROUND_COUNT: usize = 5;
const CALLS_PER_ROUND: usize = 100;
/// For each kind of hook.
pub const CALLS_PER_MEASUREMENT: u64 = (ROUND_COUNT * CALLS_PER_ROUND) as u64;
/// The parent of the probe's node, which makes that a summary node while the thread summarizes.
const PROBE_PARENT_ID: u32 = u32::MAX;

/// Empty functions that call an entry hook and an exit hook.
pub struct Probes {
    pub cyg: extern "C" fn(),
    pub fentry: Option<extern "C" fn()>,
}

#[derive(Clone, Copy)]
pub(super) struct Calibration {
    /// By `HookKind`. It excludes the time that the hooks measure themselves.
    pub overhead: [HookOverhead; 4],
    /// What one call adds to the clock offset, including that time.
    pub call_cost: u64,
}

/// What the hooks write to while they are measured, instead of the thread's own records.
pub(super) struct ProbeState {
    cache: Cache,
    root: &'static Frame,
    node: Entry,
    arc: Entry,
    record: &'static ThreadRecord,
    traced_calls: &'static [TracedCallRecord; CALLS_PER_ROUND + 1],
}

impl ShadowStack {
    fn create_probe_state(&self, context: &Context<'_>) -> Option<ProbeState> {
        let allocate_node = || DetachedNode::allocate(PROBE_PARENT_ID);
        let (root, arc) = (self.allocate_frame(context.blocked, None)?, allocate_node()?);
        root.next.set(Some(self.allocate_frame(context.blocked, Some(root))?));
        // The caller is a summary node too when the callee is, as nearly all such callers are.
        root.node.set(allocate_node()?);
        root.summary.set(FrameSummary {
            arc: Some(arc),
            anchor: allocate_node(),
            outermost_of: None,
        });
        Some(ProbeState {
            cache: Cache::new(&context.recording.invalidations),
            root,
            node: allocate_node()?,
            arc,
            record: arena::leak(ThreadRecord::default())?,
            traced_calls: arena::leak(core::array::from_fn(|_| TracedCallRecord::default()))?,
        })
    }

    /// Handles a probe's cache miss.
    pub fn add_probe_key(&self, hook: &HookContext) {
        let tls = HookTls::get();
        let Some((probe, stack)) = self.probe_state.get().zip(self.get_active()) else { return };
        if tls.activity.get() == Activity::Calibration {
            // SAFETY: calibration runs inside a slow path.
            let (blocked, key) =
                (unsafe { SignalsBlocked::assume_blocked() }, stack.build_key(hook));
            let arc_key = SummaryArcKey {
                node: probe.node,
                parent: key.parent,
                return_address: hook.return_address,
            };
            probe.cache.clear_if_invalidated();
            probe.cache.insert(&blocked, &key, probe.node);
            probe.cache.insert(&blocked, &arc_key, probe.arc);
            tls.cache.attach(&probe.cache);
        }
    }

    /// The overhead on the code path that this thread's hooks take.
    pub(super) fn measure_overhead(
        &self,
        context: &Context<'_>,
        stack: ActiveStack,
        probes: &Probes,
        timebase: Timebase,
    ) -> Option<Calibration> {
        if self.probe_state.get().is_none() {
            let _ = self.probe_state.set(self.create_probe_state(context)?);
        }
        let (probe, tls, trace) = (self.probe_state.get()?, HookTls::get(), &stack.tls.trace);
        let saved_top = stack.tls.top.replace(Some(probe.root));
        let saved_cursor = (trace.next.get(), trace.end.get(), trace.min_duration.take());
        let saved_root_id = self.summary_root_id.replace(if self.is_summarizing.get() {
            PROBE_PARENT_ID
        } else {
            0
        });
        stack.tls.record.set(Some(probe.record));
        stack.tls.overhead.iter().for_each(|overhead| _ = overhead.take());
        tls.invalidate();
        tls.state.set(HookState::load());
        self.is_overhead_stale.set(false);
        self.enable_fast_paths(tls.state.get());
        tls.activity.set(Activity::Calibration);

        probe.record.clock_offset.set(0);
        let mut overhead = [measure_probe(probes.cyg, probe, timebase); 4];
        let HookOverhead { entry, exit } = overhead[HookKind::Cyg as usize];
        let call_cost = entry + exit + probe.record.clock_offset.get() / CALLS_PER_MEASUREMENT;
        overhead[HookKind::Mcount as usize] = HookOverhead::default();
        overhead[HookKind::Fentry as usize] =
            probes.fentry.map(|it| measure_probe(it, probe, timebase)).unwrap_or_default();

        tls.activity.set(Activity::SlowPath);
        tls.invalidate();
        stack.tls.top.set(saved_top);
        stack.tls.record.set(Some(stack.record));
        trace.next.set(saved_cursor.0);
        trace.end.set(saved_cursor.1);
        trace.min_duration.set(saved_cursor.2);
        self.summary_root_id.set(saved_root_id);
        Some(Calibration { overhead, call_cost })
    }
}

/// A few steps that wait for each other, like the short functions that are called most. Part of
/// a clock's latency hides behind them, and so is no cost.
#[inline(always)]
fn run_dependent_steps(mut value: usize) -> usize {
    for _ in 0..3 {
        // SAFETY: the asm is empty, and only keeps the compiler from joining the steps.
        unsafe {
            core::arch::asm!("/* {} */", inout(reg) value, options(nomem, nostack, preserves_flags))
        };
        value = value.wrapping_mul(value);
    }
    value
}

fn measure_probe(
    function: extern "C" fn(),
    probe: &ProbeState,
    timebase: Timebase,
) -> HookOverhead {
    extern "C" fn run_without_hooks() {}
    // A coarse clock cannot time the rounds, nor tell the overhead inside a call from that around it.
    let is_coarse = matches!(timebase, Timebase::Ticks | Timebase::Microseconds);
    let fine_timebase = if is_coarse { Timebase::Nanoseconds } else { timebase };
    // The clock offset grows by the time that hooks measure themselves.
    let read_corrected =
        || clock::read(fine_timebase, 0).wrapping_sub(probe.record.clock_offset.get());
    let measure_typical_round = |function: extern "C" fn()| {
        let mut rounds = [(); ROUND_COUNT].map(|()| {
            HookTls::get().shadow_stack.trace.set_records(probe.traced_calls);
            probe.node.set(path::TOTAL, 0);
            let start = read_corrected();
            black_box(
                (0..CALLS_PER_ROUND)
                    .fold(3, |value, _| (black_box(function)(), run_dependent_steps(value)).1),
            );
            (read_corrected().wrapping_sub(start), probe.node.get(path::TOTAL))
        });
        rounds.sort_unstable();
        rounds[ROUND_COUNT / 3]
    };
    let ((total, inside), (baseline, _)) =
        (measure_typical_round(function), measure_typical_round(run_without_hooks));
    let added =
        (total.saturating_sub(baseline) + CALLS_PER_ROUND as u64 / 2) / CALLS_PER_ROUND as u64;
    let exit = if is_coarse { added / 2 } else { added * inside.min(total) / total.max(1) };
    HookOverhead { entry: added - exit, exit }
}
