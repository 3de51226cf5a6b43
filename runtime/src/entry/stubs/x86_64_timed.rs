//! Passes the layout of the runtime's state to `x86_64_timed.s`.

use crate::entry::stubs;
use crate::state::cache::{self, Slot};
use crate::state::cache_keys::SITE_MULTIPLIER;
use crate::state::hook_context::HookKind;
use crate::state::hook_state::{HOOK_PAGE, HookMode, SUMMARIZING};
use crate::state::shadow_frames::{Frame, FrameSummary, HookOverhead, MAX_STACK_BYTES};
use crate::state::tls::HookTls;
use callmon_format::records::{Key, Thread, TracedCall, arc, path};
use callmon_sys::clock;
use core::mem::offset_of;

const fn get_overhead_offset(kind: HookKind) -> usize {
    offset_of!(HookTls, shadow_stack.overhead) + kind as usize * size_of::<HookOverhead>()
}

const _: () = assert!(
    size_of::<TracedCall>() == 24
        && offset_of!(TracedCall, start) == 8
        && offset_of!(TracedCall, duration) == 16
);

core::arch::global_asm!(
    include_str!("x86_64_timed.s"),
    hook_page = sym HOOK_PAGE,
    sampled = const HookMode::Sampled as u8,
    ticks = const HookMode::TimedByTicks as u8,
    cycles = const HookMode::TimedByCycles as u8,
    traced = const HookMode::TracedByCycles as u8,
    tick_words = sym clock::COARSE_CLOCK_ADDRESS,
    site_multiplier = const SITE_MULTIPLIER,
    step = const cache::PROBE_STEP,
    value = const offset_of!(Slot, value),
    mask = const offset_of!(HookTls, cache.mask),
    slots = const offset_of!(HookTls, cache.slots),
    state = const offset_of!(HookTls, state),
    fast_state = const offset_of!(HookTls, fast_path_state),
    top = const offset_of!(HookTls, shadow_stack.top),
    record = const offset_of!(HookTls, shadow_stack.record),
    tick_token = const offset_of!(HookTls, shadow_stack.tick_token),
    tick_ns = const offset_of!(HookTls, shadow_stack.tick_ns),
    trace_next = const offset_of!(HookTls, shadow_stack.trace.next),
    trace_end = const offset_of!(HookTls, shadow_stack.trace.end),
    trace_min = const offset_of!(HookTls, shadow_stack.trace.min_duration),
    cyg_entry_cost = const get_overhead_offset(HookKind::Cyg) + offset_of!(HookOverhead, entry),
    cyg_exit_cost = const get_overhead_offset(HookKind::Cyg) + offset_of!(HookOverhead, exit),
    fentry_cost = const get_overhead_offset(HookKind::Fentry) + offset_of!(HookOverhead, entry),
    return_cost = const get_overhead_offset(HookKind::Fentry) + offset_of!(HookOverhead, exit),
    clock_offset = const offset_of!(Thread, clock_offset),
    clock = const offset_of!(Thread, clock),
    frame_size = const size_of::<Frame>(),
    previous = const offset_of!(Frame, previous),
    next = const offset_of!(Frame, next),
    node = const offset_of!(Frame, node),
    sp = const offset_of!(Frame, sp),
    start = const offset_of!(Frame, start),
    raw_start = const offset_of!(Frame, raw_start),
    exit_key = const offset_of!(Frame, exit_key),
    site = const offset_of!(Frame, return_address),
    hook = const offset_of!(Frame, hook_return_address),
    id = const offset_of!(Key, id) as isize - size_of::<Key>() as isize,
    total = const 8 * path::TOTAL,
    open_since = const 8 * path::OPEN_SINCE,
    opened_at = const 8 * path::OPENED_AT,
    min = const 8 * path::MIN,
    max = const 8 * path::MAX,
    exit_offset = const 8 * path::EXIT_OFFSET,
    summarizing = const SUMMARIZING,
    summary_root_id = const offset_of!(HookTls, shadow_stack.summary_root_id),
    summary_stack_base = const offset_of!(HookTls, shadow_stack.summary_stack_base),
    max_stack_bytes = const MAX_STACK_BYTES,
    arc = const offset_of!(Frame, summary) + offset_of!(FrameSummary, arc),
    anchor = const offset_of!(Frame, summary) + offset_of!(FrameSummary, anchor),
    outermost_of = const offset_of!(Frame, summary) + offset_of!(FrameSummary, outermost_of),
    parent_id = const offset_of!(Key, parent) as isize - size_of::<Key>() as isize,
    stack_bytes = const 8 * path::STACK_BYTES,
    context_insensitive_time = const 8 * path::CONTEXT_INSENSITIVE_TIME,
    summary = const 8 * path::SUMMARY,
    arc_total = const 8 * arc::TOTAL,
    arc_open_since = const 8 * arc::OPEN_SINCE,
    cyg_enter_slow_path = sym stubs::cyg_enter_slow_path,
    cyg_exit_slow_path = sym stubs::cyg_exit_slow_path,
    fentry_slow_path = sym stubs::fentry_slow_path,
    return_slow_path = sym stubs::return_slow_path,
);
