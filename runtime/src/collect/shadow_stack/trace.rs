//! A thread's timeline: finished calls in a ring of chunks, which are allocated on demand.

use crate::collect::Context;
use crate::collect::options::{SessionConfig, TraceOptions};
use crate::profile_file::Chunk;
use crate::profile_file::records::TracedCallRecord;
use crate::state::shadow_frames::{ActiveStack, Frame};
use crate::state::tls::HookTls;
use callmon_format::records::kind;
use callmon_format::settings::{Mode, Timebase, TraceKeep};
use callmon_sys::clock;
use callmon_sys::signals::{SignalCell, SignalsBlocked};
use callmon_sys::vec::ArenaVec;
use core::cell::Cell;

const MIN_CHUNK_CALLS: usize = 64;
/// The ring evicts a whole chunk at a time.
const MIN_CHUNK_COUNT: usize = 16;

#[derive(Default)]
pub struct TraceRing {
    /// Present in trace mode.
    options: Cell<Option<TraceOptions>>,
    /// In the units of the session's clock.
    min_duration: Cell<u64>,
    chunks: SignalCell<ArenaVec<Chunk>>,
    /// How many chunks have been started since the ring was empty, counting reuse.
    started_count: Cell<usize>,
    has_stopped: Cell<bool>,
}

fn get_records(chunk: Chunk) -> &'static [TracedCallRecord] {
    // SAFETY: the chunk holds these records.
    chunk.get_record(0).map_or(&[], |first| unsafe {
        core::slice::from_raw_parts(first.as_ptr().cast(), chunk.capacity())
    })
}

/// Returns how many calls `chunk` held.
fn clear_chunk(chunk: Chunk) -> u64 {
    get_records(chunk)
        .iter()
        .filter(|call| call.path.get() != 0)
        .map(|call| call.path.set(0))
        .count() as u64
}

impl TraceRing {
    pub(super) fn restart(&self, context: &Context<'_>, session: &SessionConfig) {
        let options = &session.options;
        self.chunks.borrow_mut(context.blocked).clear();
        self.options.set((options.mode == Mode::Trace).then_some(options.trace));
        self.started_count.set(0);
        self.has_stopped.set(false);
        let now = clock::read_ns_and_cycles().filter(|_| options.timebase == Timebase::Cycles);
        let units_per_ns = now.map_or(1.0, |(now_ns, now_cycles)| {
            let process = context.recording.profile.process;
            now_cycles.wrapping_sub(process.started_cycles.get()) as f64
                / now_ns.saturating_sub(process.started_ns.get()) as f64
        });
        self.min_duration.set((options.trace.min_ns as f64 * units_per_ns) as u64);
    }

    pub(super) fn reset_cursor(&self) {
        let cursor = &HookTls::get().shadow_stack.trace;
        cursor.set_records(&[]);
        cursor.min_duration.set(self.min_duration.get());
    }

    /// Empties the ring, and returns how many calls it held.
    pub fn discard(&self, blocked: &SignalsBlocked) -> u64 {
        self.has_stopped.set(false);
        self.chunks
            .borrow_mut(blocked)
            .iter()
            .take(self.started_count.take())
            .copied()
            .map(clear_chunk)
            .sum()
    }

    /// Whether `reserve` must run before the next `add`.
    #[inline(always)]
    pub(super) fn needs_chunk(&self, stack: ActiveStack) -> bool {
        self.options.get().is_some() && !stack.tls.trace.has_capacity() && !self.has_stopped.get()
    }

    #[inline(always)]
    pub(super) fn add(&self, stack: ActiveStack, frame: &Frame, raw: u64) {
        if self.options.get().is_some()
            && raw.wrapping_sub(frame.raw_start.get()) >= stack.tls.trace.min_duration.get()
            && stack.tls.trace.add(frame, raw).is_none()
        {
            stack.record.lost_traced_calls.add(1);
        }
    }

    /// Moves a full cursor to the next chunk.
    pub(super) fn reserve(&self, context: &Context<'_>, stack: ActiveStack) {
        let Some(options) = self.options.get().filter(|_| self.needs_chunk(stack)) else { return };
        let (mut chunks, started_count) =
            (self.chunks.borrow_mut(context.blocked), self.started_count.get());
        let (capacity, max_calls) =
            (chunks.iter().map(|chunk| chunk.capacity()).sum::<usize>(), options.calls as usize);
        if started_count == chunks.len() && capacity < max_calls {
            let call_count = capacity.max(MIN_CHUNK_CALLS).min(max_calls.div_ceil(MIN_CHUNK_COUNT));
            let (profile, size) = (context.recording.profile, size_of::<TracedCallRecord>());
            if let Some(chunk) = profile.allocate_chunk(
                context.blocked,
                kind::TRACE,
                context.tables.owner,
                size,
                call_count,
            ) {
                chunk.publish(chunk.capacity());
                chunks.push(chunk);
            }
        }
        self.has_stopped.set(
            chunks.is_empty()
                || (started_count >= chunks.len() && options.keep == TraceKeep::Oldest),
        );
        if !self.has_stopped.get() {
            let chunk = chunks[started_count % chunks.len()];
            self.started_count.set(started_count + 1);
            stack.record.lost_traced_calls.add(clear_chunk(chunk));
            stack.tls.trace.set_records(get_records(chunk));
        }
    }
}
