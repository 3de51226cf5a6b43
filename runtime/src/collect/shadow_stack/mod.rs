//! Timed mode: a shadow stack over a tree of calling contexts, which the format calls paths.
//!
//! A path is cached by its hook, its call site, its parent and its distance from the parent on the
//! real stack. A hit thus also proves that the top of the shadow stack is the real caller. After
//! an exception, a `longjmp`, a fiber switch or a signal the distance is wrong, and `resync`
//! finds the caller by unwinding.
//!
//! The hooks' own overhead is added to a clock offset as they run, and so excluded from all times.

mod cached;
mod calibration;
mod frames;
mod paths;
mod preemption;
mod probes;
mod recovery;
mod resync;
mod tick_correction;
mod trace;

pub use cached::read_clock;
pub use calibration::OverheadCache;
pub use probes::Probes;

use super::Context;
use super::options::SessionConfig;
use crate::profile_file::records::SharedU64;
use crate::profile_file::{Entry, ProfileFile};
use crate::state::hook_state::HookState;
use crate::state::shadow_frames::{ActiveStack, Frame};
use crate::state::tls::HookTls;
use callmon_events::MAX_EVENTS;
use callmon_format::records::{Key, path};
use callmon_format::settings::{Method, Mode};
use callmon_sys::arena;
use callmon_sys::signals::SignalCell;
use core::cell::{Cell, OnceCell};
use core::mem::MaybeUninit;

/// An entry outside the profile, with a value for every event.
#[repr(C)]
struct DetachedNode(Key, [SharedU64; path::EVENTS + MAX_EVENTS]);

impl DetachedNode {
    fn allocate(parent: u32) -> Option<Entry> {
        let node = arena::leak(Self(
            Key { parent, ..Key::default() },
            core::array::from_fn(|_| SharedU64::default()),
        ))?;
        // SAFETY: the key comes just before the values, and the node is never freed.
        unsafe { Entry::from_address(core::ptr::from_ref(node) as usize + size_of::<Key>()) }
    }
}

/// Counts the calls for which the profile has no space.
pub struct LostCalls {
    node: Entry,
    reported_count: SharedU64,
}

// SAFETY: an entry's key is immutable, and its values are atomics.
unsafe impl Sync for LostCalls {}

impl LostCalls {
    pub fn report(&self, profile: &ProfileFile) {
        let count = self.node.get(path::CALLS);
        if count > self.reported_count.get() {
            profile.process.lost_calls.fetch_add(count - self.reported_count.get());
            self.reported_count.set(count);
        }
    }
}

pub struct ShadowStack {
    root: Cell<Option<&'static Frame>>,
    unused_frames: SignalCell<&'static mut [MaybeUninit<Frame>]>,
    /// The parent of the outermost calls.
    root_node: Entry,
    pub lost_calls: &'static LostCalls,
    is_active: Cell<bool>,
    /// New calls go to context-insensitive nodes: past the memory cap, or with `--method summary`.
    is_summarizing: Cell<bool>,
    /// The id of those nodes' parent, `PATHS_NOT_KEPT`, or 0.
    summary_root_id: Cell<u32>,
    /// Where the real stack that the frames are on begins.
    stack_base: Cell<usize>,
    /// The clock offset at which the overhead is measured again. `None` until it is known.
    recalibration_offset: Cell<Option<u64>>,
    /// The next entry hook is to measure the overhead.
    is_overhead_stale: Cell<bool>,
    probe_state: OnceCell<probes::ProbeState>,
    preemption: SignalCell<preemption::Preemption>,
    tick_correction: SignalCell<tick_correction::TickCorrection>,
    pub trace: trace::TraceRing,
}

impl ShadowStack {
    pub fn new() -> Option<Self> {
        let lost_calls =
            LostCalls { node: DetachedNode::allocate(0)?, reported_count: SharedU64::default() };
        Some(Self {
            root: Cell::default(),
            unused_frames: SignalCell::default(),
            root_node: DetachedNode::allocate(0)?,
            lost_calls: arena::leak(lost_calls)?,
            is_active: Cell::default(),
            is_summarizing: Cell::default(),
            summary_root_id: Cell::default(),
            stack_base: Cell::default(),
            recalibration_offset: Cell::default(),
            is_overhead_stale: Cell::default(),
            probe_state: OnceCell::new(),
            preemption: SignalCell::default(),
            tick_correction: SignalCell::default(),
            trace: trace::TraceRing::default(),
        })
    }

    /// Returns `None` unless the thread has joined a timed session.
    #[inline(always)]
    pub fn get_active(&self) -> Option<ActiveStack> {
        HookTls::get().shadow_stack.get_active().filter(|_| self.is_active.get())
    }

    pub fn is_active(&self) -> bool {
        self.is_active.get()
    }

    /// The next thread has no frames until it joins a timed session.
    pub fn deactivate(&self) {
        self.is_active.set(false);
    }

    /// Lets the assembly fast paths run in `state`, unless the next hook has other work.
    pub fn enable_fast_paths(&self, state: HookState) {
        if !self.is_active.get() || self.is_overhead_stale.get() {
            return;
        }
        let tls = HookTls::get();
        tls.shadow_stack.summary_root_id.set(self.summary_root_id.get());
        tls.shadow_stack.summary_stack_base.set(self.stack_base.get());
        let is_summarizing = self.is_summarizing.get();
        tls.fast_path_state.set(if is_summarizing { state.mark_summarizing() } else { state });
    }

    pub fn has_open_calls(&self) -> bool {
        self.get_active().is_some_and(|stack| stack.get_top().previous.is_some())
    }

    /// Empties the stack, for a new thread or session.
    pub fn restart(&self, context: &Context<'_>, session: &SessionConfig, is_new_record: bool) {
        self.is_active.set(false);
        self.recalibration_offset.set(None);
        self.is_overhead_stale.set(false);
        *self.preemption.borrow_mut(context.blocked) = Default::default();
        *self.tick_correction.borrow_mut(context.blocked) = Default::default();
        if session.options.mode == Mode::Sampled {
            return;
        }
        let Some(root) = self.root.get().or_else(|| self.allocate_frame(context.blocked, None))
        else {
            return;
        };
        self.root.set(Some(root));
        if is_new_record {
            self.is_summarizing.set(session.options.method == Method::Summary);
            self.summary_root_id.set(0);
            self.trace.restart(context, session);
        }
        let tls = &HookTls::get().shadow_stack;
        tls.top.set(Some(root));
        tls.record.set(Some(context.tables.record));
        tls.overhead.iter().for_each(|overhead| _ = overhead.take());
        tls.tick_token.set(0);
        tls.stopped_time.set(0);
        self.trace.reset_cursor();
        self.is_active.set(true);
    }
}
