//! The timed hooks' cache hits, with any clock and option. Each returns `None` on a miss.

use super::ShadowStack;
use crate::profile_file::Entry;
use crate::state::cache_keys::SummaryArcKey;
use crate::state::hook_context::{HookContext, HookKind};
use crate::state::hook_state::{HookMode, HookState};
use crate::state::shadow_frames::ActiveStack;
use crate::state::tls::HookTls;
use callmon_format::records::path;
use callmon_format::settings::Timebase;
use callmon_sys::clock;

/// A function that has once exited with its stack grown may do so by up to this much.
const MAX_ALLOCA_BYTES: usize = 16 << 10;

/// Reads the session's clock, and refreshes the coarse clock that the fast paths use.
#[inline(always)]
pub fn read_clock(state: HookState) -> u64 {
    if state.get_mode() != HookMode::TimedByTicks {
        return clock::read(state.get_timebase(), 0);
    }
    let (tls, token, now) =
        (&HookTls::get().shadow_stack, clock::read_tick_token(), clock::read(Timebase::Ticks, 0));
    tls.tick_ns.set(now);
    tls.tick_token.set(token);
    now
}

impl ShadowStack {
    /// Returns the call's node. `raw` is the clock's reading at the start of the hook.
    #[inline(always)]
    pub fn enter_cached(&self, hook: &HookContext, raw: u64) -> Option<Entry> {
        let (stack, cache) = (self.get_active()?, &HookTls::get().cache);
        let (top, node) = (stack.get_top(), cache.find(&stack.build_key(hook))?);
        let arc_key =
            SummaryArcKey { node, parent: top.node.get(), return_address: hook.return_address };
        let arc = if self.is_summary_node(node) { Some(cache.find(&arc_key)?) } else { None };
        let frame = top.next.get()?;
        node.count_call();
        arc.inspect(|arc| arc.count_call());
        stack.prepare(frame, node, hook);
        if hook.kind == HookKind::Region {
            frame.hook_return_address.set(HookTls::get().region_depth.get());
        }
        let now = stack.subtract_overhead(raw, stack.tls.overhead[hook.kind as usize].get().entry);
        self.push(stack, frame, arc, raw, now);
        Some(node)
    }

    #[inline(always)]
    pub fn exit_cached(&self, hook: &HookContext, raw: u64) -> Option<()> {
        let stack = self.get_active()?;
        let top = stack.get_top();
        let is_top = match hook.kind {
            HookKind::Region => {
                top.is_region()
                    && top.hook_return_address.get() == HookTls::get().region_depth.get()
            }
            _ => stack.is_exit_of_top(hook) || is_exit_below_alloca(stack, hook),
        };
        (is_top && top.previous.is_some() && !self.trace.needs_chunk(stack)).then_some(())?;
        let now = stack.subtract_overhead(raw, stack.tls.overhead[hook.kind as usize].get().exit);
        self.pop(stack, raw, now, true);
        Some(())
    }
}

fn is_exit_below_alloca(stack: ActiveStack, hook: &HookContext) -> bool {
    let top = stack.get_top();
    (top.exit_key.get(), top.return_address.get()) == (hook.function, hook.return_address)
        && (top.node.get().get(path::EXIT_OFFSET) as isize) < 0
        && top.sp.get().wrapping_sub(hook.sp) < MAX_ALLOCA_BYTES
}
