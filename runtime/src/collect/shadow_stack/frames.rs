//! Pushes and pops frames, with summaries and a trace on any clock.
//!
//! While summarizing, a call is charged to one node for its function, under `PATHS_NOT_KEPT`, and
//! to its arc. Such a node takes the time between hooks as self time.

use super::ShadowStack;
use crate::profile_file::Entry;
use crate::state::shadow_frames::{ActiveStack, Frame, FrameSummary, MAX_STACK_BYTES};
use callmon_format::records::{arc, path};
use callmon_sys::arena;
use callmon_sys::signals::SignalsBlocked;
use callmon_sys::vec::ArenaVec;

/// The fast paths predict that the next frame is adjacent in memory.
const FRAMES_PER_BLOCK: usize = 512;

impl ShadowStack {
    pub(super) fn allocate_frame(
        &self,
        blocked: &SignalsBlocked,
        previous: Option<&'static Frame>,
    ) -> Option<&'static Frame> {
        let mut unused = self.unused_frames.borrow_mut(blocked);
        if unused.is_empty() {
            let block = arena::allocate(FRAMES_PER_BLOCK * size_of::<Frame>())?;
            // SAFETY: the block is new and aligned, and is never freed.
            *unused =
                unsafe { core::slice::from_raw_parts_mut(block.as_ptr().cast(), FRAMES_PER_BLOCK) };
        }
        Some(unused.split_off_first_mut()?.write(Frame::new(previous, self.root_node)))
    }

    #[inline(always)]
    fn get_summary(&self, frame: &Frame) -> FrameSummary {
        if self.is_summarizing.get() { frame.summary.get() } else { FrameSummary::default() }
    }

    /// After a clear, the open calls count from `now`.
    pub fn restart_open_calls(&self, blocked: &SignalsBlocked, now: u64) {
        let Some(stack) = self.get_active() else { return };
        self.trace.discard(blocked);
        self.trace.reset_cursor();
        for frame in stack.get_top().list_to_root() {
            frame.start.set(now);
            frame.set_raw_start(now.wrapping_add(stack.record.clock_offset.get()));
            let FrameSummary { arc, outermost_of, .. } = self.get_summary(frame);
            if arc.is_none() || frame == stack.get_top() {
                frame.node.get().set(path::OPEN_SINCE, now);
            }
            arc.filter(|_| outermost_of.is_some()).inspect(|arc| arc.set(arc::OPEN_SINCE, now));
        }
    }

    #[inline(always)]
    pub(super) fn is_summary_node(&self, node: Entry) -> bool {
        self.summary_root_id.get() != 0 && node.key().parent == self.summary_root_id.get()
    }

    /// A path's `SUMMARY` points at its function's summary node, whose own `SUMMARY` says whether
    /// it has an open call. Returns that node if it had none.
    #[inline(always)]
    fn mark_outermost(&self, node: Entry) -> Option<Entry> {
        let function = match self.is_summary_node(node) {
            true => node,
            // SAFETY: the value is 0 or the address of an entry in the same table.
            false => unsafe { Entry::from_address(node.get(path::SUMMARY) as usize) }?,
        };
        (function.get(path::SUMMARY) == 0)
            .then(|| function.set(path::SUMMARY, 1))
            .map(|()| function)
    }

    /// The open frames' nodes must point at their functions' summary nodes.
    pub(super) fn start_summarizing(&self, stack: ActiveStack) {
        self.is_summarizing.set(true);
        self.is_overhead_stale.set(true);
        let open_frames =
            ArenaVec::try_from_iter(stack.get_top().list_to_root()).unwrap_or_default();
        // From the root up, so that the outermost call of each function is marked.
        for frame in open_frames.iter().rev() {
            let node = frame.node.get();
            frame.summary.set(FrameSummary {
                arc: None,
                anchor: Some(node),
                outermost_of: self.mark_outermost(node),
            });
        }
    }

    /// A path keeps its greatest distance from its parent, which changes only on a miss. A summary
    /// node has no single parent, so it keeps its distance from the stack's base.
    #[inline(always)]
    fn record_stack_use(&self, top: &Frame, frame: &Frame) {
        let (node, base) = (frame.node.get(), self.stack_base.get());
        let origin = if self.is_summary_node(node) { base } else { top.sp.get().min(base) };
        let bytes =
            Some(origin.wrapping_sub(frame.sp.get())).filter(|&bytes| bytes < MAX_STACK_BYTES);
        node.get_value(path::STACK_BYTES).raise_to(bytes.unwrap_or(0) as u64);
    }

    /// `frame` has been prepared. `arc` is present if its node is a summary node.
    #[inline(always)]
    pub(super) fn push(
        &self,
        stack: ActiveStack,
        frame: &'static Frame,
        arc: Option<Entry>,
        raw: u64,
        now: u64,
    ) {
        let top = stack.get_top();
        frame.set_raw_start(raw);
        self.record_stack_use(top, frame);
        if !self.is_summarizing.get() {
            return stack.push(frame, now);
        }
        charge_self_time(top, now);
        let anchor = if arc.is_some() { top.summary.get().anchor } else { Some(frame.node.get()) };
        frame.summary.set(FrameSummary { arc, anchor, outermost_of: None });
        stack.push(frame, now);
        let outermost_of = self.mark_outermost(frame.node.get());
        frame.summary.set(FrameSummary { arc, anchor, outermost_of });
        arc.filter(|_| outermost_of.is_some()).inspect(|arc| arc.set(arc::OPEN_SINCE, now));
    }

    #[inline(always)]
    pub(super) fn pop(&self, stack: ActiveStack, raw: u64, now: u64, is_whole_call: bool) {
        let frame = stack.get_top();
        let (node, is_whole_call) = (frame.node.get(), is_whole_call && !frame.was_reopened());
        self.trace.add(stack, frame, raw);
        let FrameSummary { arc, outermost_of, .. } = self.get_summary(frame);
        outermost_of.inspect(|function| function.set(path::SUMMARY, 0));
        let Some(arc) = arc else { return node.add(path::TOTAL, stack.pop(now, is_whole_call)) };
        charge_self_time(frame, now);
        if outermost_of.is_some() {
            arc.set(arc::OPEN_SINCE, 0);
            arc.add(arc::TOTAL, now.wrapping_sub(frame.start.get()));
        }
        stack.pop(now, is_whole_call);
        let top = stack.get_top();
        if top.summary.get().arc.is_some() {
            top.node.get().set(path::OPEN_SINCE, now);
            top.node.get().set(path::OPENED_AT, top.raw_start.get());
        }
    }
}

/// Charges the time since the last hook to `top`, if its node is a summary node.
#[inline(always)]
fn charge_self_time(top: &Frame, now: u64) {
    let (node, summary) = (top.node.get(), top.summary.get());
    let since = node.get(path::OPEN_SINCE);
    if summary.arc.is_some() && since != 0 {
        node.set(path::OPEN_SINCE, 0);
        node.add(path::TOTAL, now.wrapping_sub(since));
        summary
            .anchor
            .inspect(|anchor| anchor.add(path::CONTEXT_INSENSITIVE_TIME, now.wrapping_sub(since)));
    }
}
