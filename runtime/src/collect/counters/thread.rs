//! One thread's counters. When the runtime is entered, their change is charged to the program;
//! when it is left, their change since then is skipped.

use super::plan::{Column, CounterPlan};
use super::read_overhead::ReadOverhead;
use super::source::Source;
use crate::collect::options::SessionConfig;
use crate::collect::{Context, Recording};
use crate::profile_file::Entry;
use crate::profile_file::records::EventStatusRecord;
use crate::state::hook_state::HookState;
use crate::state::signal_stack::SignalStackTls;
use crate::state::tls::{Activity, HookTls};
use callmon_events::Kind;
use callmon_events::kernel::{Attributes, Reading};
use callmon_format::records::{Location, path, stack};
use callmon_format::settings::Mode;
use callmon_sys::perf_event::{self, OverflowEvent};
use callmon_sys::signals::SignalsBlocked;
use callmon_sys::vec::ArenaVec;
use core::cell::{Cell, RefCell};
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, compiler_fence};

struct Counter {
    source: Source,
    column: usize,
    attributes: Attributes,
    weight: u64,
    /// The count up to which all is charged or skipped. A signal can come between any two steps
    /// of a hook, so it advances only atomically.
    last_count: AtomicU64,
    overhead: ReadOverhead,
    /// Overflows that wait for their signal.
    pending_overflows: Cell<u64>,
    status: Option<&'static EventStatusRecord>,
    /// The times that `status` has received from this thread, kept by a column's first counter.
    reported: Cell<Reading>,
}

/// The counters of one thread in one session.
struct CounterSet {
    counters: ArenaVec<Counter>,
    session: u32,
    /// In sampled mode, what is charged with the events that cannot be sampled.
    kernel_root: Option<Entry>,
    /// The hook state when the runtime was last left. If it has changed since, the counts may be
    /// those of a pause.
    state_at_exit: Cell<HookState>,
}

pub struct ThreadCounters {
    recording: &'static Recording,
    /// Null, or a block of the arena.
    set: AtomicPtr<CounterSet>,
    /// The calls of `with_set` that are in progress. Signal handlers leave it as they found it.
    borrow_count: AtomicU32,
}

impl Counter {
    fn get_overflow_event(&self) -> Option<&RefCell<OverflowEvent>> {
        if let Source::Sampled(event) = &self.source { Some(event) } else { None }
    }

    /// Returns `None` if its descriptor was closed.
    #[inline]
    fn take_change(&self) -> Option<u64> {
        let (last, now) = (self.last_count.load(Relaxed), self.source.read()?.count);
        let is_taken =
            now > last && self.last_count.compare_exchange(last, now, Relaxed, Relaxed).is_ok();
        Some(if is_taken { now - last } else { 0 })
    }

    /// Replaces an event that has reached its limit of overflows, or that the program has closed.
    fn reopen_if_ended(&self, blocked: &SignalsBlocked) -> Option<()> {
        match &self.source {
            Source::Sampled(event) if event.borrow().is_exhausted() => {
                *event.borrow_mut() = OverflowEvent::open(&self.attributes)?
            }
            Source::Read(descriptor) if descriptor.read().is_none() => {
                self.status.inspect(|status| status.gaps.fetch_add(1));
                descriptor.replace(&perf_event::open(&self.attributes, None)?, blocked)?
            }
            _ => return Some(()),
        }
        self.last_count.store(0, Relaxed);
        self.reported.take();
        Some(())
    }
}

impl CounterSet {
    fn charge(&self, recording: &Recording) {
        let (tls, state) = (HookTls::get(), HookState::load());
        let is_calibrating = tls.activity.get() == Activity::Calibration;
        let is_valid = state == self.state_at_exit.get() || is_calibrating;
        if !is_valid || recording.counted_session.load(Relaxed) != self.session {
            return;
        }
        let (entry, first_index) = match (self.kernel_root, tls.shadow_stack.top.get()) {
            (Some(entry), _) if state.is_sampled() => (entry, stack::EVENTS),
            (None, Some(top)) if state.is_timed() => (top.node.get(), path::EVENTS),
            _ => return,
        };
        for counter in self.counters.iter().filter(|counter| counter.get_overflow_event().is_none())
        {
            let change = counter.take_change().unwrap_or(0);
            if is_calibrating {
                counter.overhead.add_probe_interval(change);
            } else {
                let total = entry.get_value(first_index + counter.column);
                counter.overhead.add_corrected(total, change, counter.weight);
            }
        }
    }

    /// Returns `false` if a counter has to be reopened.
    fn skip_changes(&self) -> bool {
        self.state_at_exit.set(HookState::load());
        self.counters.iter().fold(true, |is_intact, counter| match counter.get_overflow_event() {
            Some(event) => {
                event.borrow().take_overflows();
                is_intact && !event.borrow().is_exhausted()
            }
            None => counter.take_change().is_some() && is_intact,
        })
    }

    /// Each type of core has an event that is always enabled, and runs only on that type.
    fn report_times(&self) {
        for counters in self.counters.chunk_by(|a, b| a.column == b.column) {
            let readings = counters.iter().filter_map(|counter| counter.source.read());
            let now = readings.fold(Reading::default(), |sum, reading| Reading {
                enabled_ns: sum.enabled_ns.max(reading.enabled_ns),
                ..sum.plus(reading)
            });
            let Counter { status: Some(status), reported, .. } = &counters[0] else { continue };
            let change = now.since(reported.get());
            if change.enabled_ns > 0 || change.running_ns > 0 {
                reported.set(reported.get().plus(change));
                status.enabled_ns.fetch_add(change.enabled_ns);
                status.running_ns.fetch_add(change.running_ns);
            }
        }
    }

    fn open_column(
        &mut self,
        context: &Context<'_>,
        column: usize,
        Column { event, status }: &Column,
    ) {
        let previous_count = self.counters.len();
        let opened = event.counters.iter().try_for_each(|counter| {
            self.counters.push(Counter {
                source: Source::open(context.recording, context.blocked, event, counter)?,
                column,
                attributes: counter.attributes,
                weight: counter.weight,
                last_count: AtomicU64::new(0),
                overhead: ReadOverhead::default(),
                pending_overflows: Cell::new(0),
                status: *status,
                reported: Cell::default(),
            })
        });
        if opened.is_none() {
            self.counters.truncate(previous_count);
            status.inspect(|status| status.missed_threads.fetch_add(1));
        }
    }

    fn measure_read_overhead(&self) {
        self.skip_changes();
        for _ in 0..16 {
            for counter in
                self.counters.iter().filter(|counter| counter.get_overflow_event().is_none())
            {
                counter.overhead.lower_to(counter.take_change().unwrap_or(0));
            }
        }
    }
}

impl ThreadCounters {
    pub fn new(recording: &'static Recording) -> Self {
        Self { recording, set: AtomicPtr::default(), borrow_count: AtomicU32::new(0) }
    }

    #[inline(always)]
    fn with_set<R>(&self, work: impl FnOnce(&CounterSet) -> R) -> Option<R> {
        let borrow_count = self.borrow_count.load(Relaxed);
        self.borrow_count.store(borrow_count + 1, Relaxed);
        compiler_fence(SeqCst);
        // SAFETY: `close` does not free a set while it is borrowed.
        let result = unsafe { self.set.load(Relaxed).as_ref() }.map(work);
        compiler_fence(SeqCst);
        self.borrow_count.store(borrow_count, Relaxed);
        result
    }

    /// Starts counting, for a new thread or session.
    pub fn open(
        &self,
        context: &mut Context<'_>,
        session: &SessionConfig,
        plan: &CounterPlan,
    ) -> Option<()> {
        self.close();
        (!plan.columns.is_empty()).then_some(())?;
        SignalStackTls::get().runtime.get().touch_top_pages(context.blocked);
        let (counters, state_at_exit) = Default::default();
        let mut set =
            CounterSet { counters, session: session.number, kernel_root: None, state_at_exit };
        let columns =
            plan.columns.iter().enumerate().filter(|(_, it)| it.event.kind != Kind::SampledTime);
        columns.for_each(|(index, column)| set.open_column(context, index, column));
        if session.options.mode == Mode::Sampled
            && set.counters.iter().any(|it| it.get_overflow_event().is_none())
        {
            set.kernel_root =
                context.find_or_add_root(|tables| &mut tables.stacks, Location::KERNEL);
        }
        set.measure_read_overhead();
        let block = callmon_sys::arena::allocate(size_of::<CounterSet>())?.cast();
        // SAFETY: the block is new and aligned.
        unsafe { block.write(set) };
        self.set.store(block.as_ptr(), Relaxed);
        Some(())
    }

    /// The set is leaked if a hook that a signal interrupted is using it.
    pub fn close(&self) {
        let set = NonNull::new(self.set.swap(ptr::null_mut(), Relaxed));
        if let Some(set) = set.filter(|_| self.borrow_count.load(Relaxed) == 0) {
            // SAFETY: it came from `open`, and is no longer reachable.
            unsafe {
                set.drop_in_place();
                callmon_sys::arena::free(set.cast(), size_of::<CounterSet>());
            }
        }
    }

    /// Takes the reading before a timed hook.
    #[inline(always)]
    pub fn enter_hook(&self) {
        self.with_set(|set| {
            set.charge(self.recording);
            // A slow path within the hook must not charge the hook's own beginning.
            set.state_at_exit.set(HookState::STALE);
        });
    }

    /// Takes the reading after a timed hook. Returns `false` if a slow path must follow.
    #[inline(always)]
    pub fn leave_hook(&self) -> bool {
        self.with_set(CounterSet::skip_changes) != Some(false)
    }

    pub fn enter_slow_path(&self, _: &SignalsBlocked) {
        self.with_set(|set| {
            set.charge(self.recording);
            let is_sampled = HookState::load().is_sampled();
            for counter in set.counters.iter() {
                let count =
                    counter.get_overflow_event().map_or(0, |event| event.borrow().take_overflows());
                counter
                    .pending_overflows
                    .update(|pending| if is_sampled { pending + count } else { 0 });
            }
        });
    }

    pub fn leave_slow_path(&self, blocked: &SignalsBlocked) {
        let is_usable = self.with_set(|set| {
            if self.recording.counted_session.load(Relaxed) != set.session {
                return false;
            }
            set.report_times();
            set.counters.iter().for_each(|counter| counter.overhead.finish_calibration());
            let is_intact = set.skip_changes()
                || set.counters.iter().all(|it| it.reopen_if_ended(blocked).is_some());
            for status in
                set.counters.iter().filter_map(|counter| counter.status).filter(|_| !is_intact)
            {
                status.gaps.fetch_add(1);
            }
            is_intact
        });
        if is_usable == Some(false) {
            self.close();
        }
    }

    /// Whether a sampled event has overflowed since the last slow path.
    pub fn has_pending_overflow(&self) -> bool {
        let has_overflows = |event: &RefCell<OverflowEvent>| event.borrow().has_overflows();
        self.with_set(|set| {
            set.counters.iter().filter_map(Counter::get_overflow_event).any(has_overflows)
        }) == Some(true)
    }

    /// Whether `enter_slow_path` has found overflows that are not yet charged.
    pub fn has_overflows(&self) -> bool {
        self.with_set(|set| set.counters.iter().any(|counter| counter.pending_overflows.get() > 0))
            == Some(true)
    }

    /// Charges the overflows to `leaf`, or discards them.
    pub fn charge_overflows(&self, leaf: Option<Entry>) {
        self.with_set(|set| {
            for counter in set.counters.iter() {
                let count =
                    counter.pending_overflows.take().wrapping_mul(counter.attributes.period);
                leaf.inspect(|leaf| {
                    leaf.add(stack::EVENTS + counter.column, count.wrapping_mul(counter.weight))
                });
            }
        });
    }
}
