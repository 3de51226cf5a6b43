//! The frames of timed mode's shadow stack, and the part of its state that lies in TLS.
//!
//! The assembly fast paths implement the same steps. A signal handler's calls go into other
//! frames, so they can come between any two steps.

use super::cache_keys::PathKey;
use super::hook_context::{HookContext, HookKind};
use crate::profile_file::Entry;
use crate::profile_file::records::{ThreadRecord, TracedCallRecord};
use callmon_format::records::path;
use core::cell::Cell;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

const REGION_EXIT_KEY: usize = 2;
/// A greater distance is one between two stacks.
pub const MAX_STACK_BYTES: usize = 1 << 30;

/// Frames are linked and never move, so a handler can deepen the stack under an interrupted hook.
#[repr(C, align(64))]
pub struct Frame {
    pub previous: Option<&'static Frame>,
    pub next: Cell<Option<&'static Frame>>,
    pub node: Cell<Entry>,
    pub sp: Cell<usize>,
    pub start: Cell<u64>,
    /// Inverted for a frame that was reopened in mid-call, which keeps it from the fast exit.
    pub exit_key: Cell<usize>,

    pub return_address: Cell<usize>,
    /// A region has its depth here, and a frame that was reopened has 0.
    pub hook_return_address: Cell<usize>,
    /// `start` without the clock offset subtracted.
    pub raw_start: Cell<u64>,
    /// Replaces `next` for a signal handler, since a hook may be filling that frame.
    pub next_for_handler: Cell<Option<&'static Frame>>,
    pub summary: Cell<FrameSummary>,
}

/// Maintained only while the thread records context-insensitive nodes.
#[derive(Clone, Copy, Default)]
pub struct FrameSummary {
    /// Present if the frame's node is context-insensitive.
    pub arc: Option<Entry>,
    /// The nearest node at or below this frame that has a calling context.
    pub anchor: Option<Entry>,
    /// The function's context-insensitive node, if this is its outermost open call.
    pub outermost_of: Option<Entry>,
}

impl PartialEq for Frame {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self, other)
    }
}

impl Frame {
    pub fn new(previous: Option<&'static Frame>, node: Entry) -> Self {
        Self {
            previous,
            next: Cell::default(),
            node: Cell::new(node),
            sp: Cell::new(usize::MAX),
            start: Cell::default(),
            exit_key: Cell::default(),
            return_address: Cell::default(),
            hook_return_address: Cell::default(),
            raw_start: Cell::default(),
            next_for_handler: Cell::default(),
            summary: Cell::default(),
        }
    }

    pub fn is_region(&self) -> bool {
        self.exit_key.get() == REGION_EXIT_KEY
    }

    pub fn was_reopened(&self) -> bool {
        self.hook_return_address.get() == 0
    }

    /// This frame and those below it, down to the root.
    pub fn list_to_root(&'static self) -> impl Iterator<Item = &'static Frame> + Clone {
        core::iter::successors(Some(self), |frame| frame.previous)
    }

    #[inline(always)]
    pub fn set_raw_start(&self, raw: u64) {
        self.raw_start.set(raw);
        self.node.get().set(path::OPENED_AT, raw);
    }
}

/// What a call's entry and exit hooks have in common.
#[inline(always)]
pub fn get_exit_key(hook: &HookContext) -> usize {
    match hook.kind {
        HookKind::Cyg => hook.function,
        HookKind::Region => REGION_EXIT_KEY,
        HookKind::Fentry | HookKind::Mcount => hook.return_address,
    }
}

/// What is added to the clock offset before an entry's reading, and before an exit's.
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq)]
pub struct HookOverhead {
    pub entry: u64,
    pub exit: u64,
}

/// Where the next finished call goes. It is empty outside trace mode.
#[repr(C)]
pub struct TraceCursor {
    pub next: Cell<*const TracedCallRecord>,
    pub end: Cell<*const TracedCallRecord>,
    /// Shorter calls are omitted.
    pub min_duration: Cell<u64>,
}

impl TraceCursor {
    pub fn set_records(&self, records: &'static [TracedCallRecord]) {
        self.next.set(records.as_ptr_range().start);
        self.end.set(records.as_ptr_range().end);
    }

    #[inline(always)]
    pub fn has_capacity(&self) -> bool {
        self.next.get() < self.end.get()
    }

    /// Returns `None` if the cursor is at its end.
    #[inline(always)]
    pub fn add(&self, frame: &Frame, raw: u64) -> Option<()> {
        let next = Some(self.next.get()).filter(|&next| next < self.end.get())?;
        self.next.set(next.wrapping_add(1));
        // SAFETY: it is inside the slice of `set_records`.
        let record = unsafe { &*next };
        record.start.set(frame.raw_start.get());
        record.duration.set(raw.wrapping_sub(frame.raw_start.get()));
        // The path comes last, since it makes the record count.
        compiler_fence(SeqCst);
        record.path.set(frame.node.get().key().id.into());
        Some(())
    }
}

#[repr(C)]
pub struct ShadowStackTls {
    pub top: Cell<Option<&'static Frame>>,
    pub record: Cell<Option<&'static ThreadRecord>>,
    /// By `HookKind`.
    pub overhead: [Cell<HookOverhead>; 4],
    /// The coarse clock's token and reading at the last slow hook.
    pub tick_token: Cell<u64>,
    pub tick_ns: Cell<u64>,
    pub trace: TraceCursor,
    /// Whether a hook is in a slow path, and what those have added to the clock offset.
    pub is_clock_stopped: Cell<bool>,
    pub stopped_time: Cell<u64>,
    /// Copies of the `ShadowStack`'s values, for the fast paths of a thread that summarizes.
    pub summary_root_id: Cell<u32>,
    pub summary_stack_base: Cell<usize>,
}

impl ShadowStackTls {
    /// Returns `None` until the thread has joined a timed session.
    #[inline(always)]
    pub fn get_active(&'static self) -> Option<ActiveStack> {
        self.top.get().and(self.record.get()).map(|record| ActiveStack { tls: self, record })
    }
}

/// Proof that the thread has a shadow stack: `top` is never cleared once it is set.
#[derive(Clone, Copy)]
pub struct ActiveStack {
    pub tls: &'static ShadowStackTls,
    pub record: &'static ThreadRecord,
}

impl ActiveStack {
    #[inline(always)]
    pub fn get_top(self) -> &'static Frame {
        // SAFETY: see the type.
        unsafe { self.tls.top.get().unwrap_unchecked() }
    }

    /// Adds `overhead` to the clock offset, and returns the corrected time for the reading `raw`.
    #[inline(always)]
    pub fn subtract_overhead(self, raw: u64, overhead: u64) -> u64 {
        // After a kill, the open calls end at the last reading.
        self.record.clock.set(raw);
        self.record.clock_offset.add(overhead);
        raw.wrapping_sub(self.record.clock_offset.get())
    }

    /// Fills in a frame above the top.
    #[inline(always)]
    pub fn prepare(self, frame: &Frame, node: Entry, hook: &HookContext) {
        frame.node.set(node);
        // A region belongs to the frame around it, wherever it was begun.
        frame.sp.set(if hook.kind == HookKind::Region { self.get_top().sp.get() } else { hook.sp });
        frame.exit_key.set(get_exit_key(hook));
        frame.return_address.set(hook.return_address);
        frame.hook_return_address.set(hook.hook_return_address);
    }

    #[inline(always)]
    pub fn push(self, frame: &'static Frame, now: u64) {
        frame.start.set(now);
        compiler_fence(SeqCst);
        self.tls.top.set(Some(frame));
        compiler_fence(SeqCst);
        frame.node.get().set(path::OPEN_SINCE, now);
    }

    /// Returns how long the top frame lasted. The root is never popped.
    #[inline(always)]
    pub fn pop(self, now: u64, is_whole_call: bool) -> u64 {
        let frame = self.get_top();
        let (node, elapsed) = (frame.node.get(), now.wrapping_sub(frame.start.get()));
        node.set(path::OPEN_SINCE, 0);
        compiler_fence(SeqCst);
        self.tls.top.set(frame.previous.or(Some(frame)));
        if is_whole_call && (elapsed as i64) < node.get(path::MIN) as i64 {
            node.set(path::MIN, elapsed);
        }
        if elapsed as i64 > node.get(path::MAX) as i64 {
            node.set(path::MAX, elapsed);
        }
        elapsed
    }

    #[inline(always)]
    pub fn build_key(self, hook: &HookContext) -> PathKey {
        let top = self.get_top();
        PathKey {
            callee_id: hook.get_callee_id(),
            parent: top.node.get(),
            stack_distance: top.sp.get().wrapping_sub(hook.sp),
            return_address: hook.return_address,
        }
    }

    /// Whether `hook` is the exit of the top frame. A compiler may jump to the hook after the
    /// epilogue, so each path learns how far the stack pointer has moved by then.
    #[inline(always)]
    pub fn is_exit_of_top(self, hook: &HookContext) -> bool {
        let top = self.get_top();
        let offset = hook.sp.wrapping_sub(top.sp.get()) as u64;
        top.exit_key.get() == get_exit_key(hook)
            && (offset == 0
                || (hook.kind == HookKind::Cyg && offset == top.node.get().get(path::EXIT_OFFSET)))
    }
}
