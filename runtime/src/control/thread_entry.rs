//! A thread's entry in the registry: all that other threads may read or change about it.

use crate::collect::shadow_stack::LostCalls;
use crate::profile_file::records::ThreadRecord;
use crate::state::cache::CacheTable;
use callmon_format::settings::Timebase;
use callmon_sys::clock::{self, CpuClock};
use callmon_sys::process;
use core::sync::atomic::AtomicUsize;

pub struct ThreadEntry {
    pub tid: u32,
    /// The thread's copy of this entry's index.
    pub index: &'static AtomicUsize,
    pub cache: &'static CacheTable,
    pub lost_calls: &'static LostCalls,
    /// Present once the thread has joined a session.
    pub times: Option<ThreadTimes>,
    /// The session before that of `times`. A hook that a signal interrupted may still use it.
    pub previous_session: u32,
}

/// Keeps the times of a thread's record up to date.
pub struct ThreadTimes {
    pub session: u32,
    pub record: &'static ThreadRecord,
    /// The wall and CPU clocks at which the record's times were 0.
    pub start_ns: u64,
    pub start_cpu_ns: u64,
    pub is_paused: bool,
    /// The timed clock, less its offset, at the last clear.
    pub cleared_at: u64,
}

impl ThreadTimes {
    /// `tid` 0 is the calling thread, here and below. `timebase` is present in a timed session.
    pub fn update(&self, tid: u32, timebase: Option<Timebase>) {
        if !self.is_paused {
            self.record
                .cpu_ns
                .raise_to(CpuClock::Exact.read(tid).saturating_sub(self.start_cpu_ns));
            self.record
                .elapsed_ns
                .raise_to(clock::read_monotonic_ns().saturating_sub(self.start_ns));
            timebase.inspect(|&timebase| self.record.clock.raise_to(clock::read(timebase, tid)));
        }
    }

    pub fn update_name(&self, tid: u32) {
        let name = if tid == 0 {
            process::get_current_thread_name()
        } else {
            process::read_thread_name(tid)
        };
        name.filter(|name| name[0] != 0).inspect(|&name| self.record.name.set(name));
    }

    /// Stops or restarts all the thread's clocks.
    pub fn set_paused(&mut self, tid: u32, is_paused: bool, timebase: Option<Timebase>) {
        self.update(tid, timebase);
        self.is_paused = is_paused;
        if !is_paused {
            let record = self.record;
            self.start_ns = clock::read_monotonic_ns().saturating_sub(record.elapsed_ns.get());
            self.start_cpu_ns = CpuClock::Exact.read(tid).saturating_sub(record.cpu_ns.get());
            let pause = timebase.map_or(0, |timebase| {
                clock::read(timebase, tid).saturating_sub(record.clock.get())
            });
            [&record.clock_offset, &record.idle, &record.clock]
                .iter()
                .for_each(|field| field.add(pause));
        }
    }

    pub fn clear(&mut self, tid: u32) {
        self.cleared_at = self.record.clock.get().wrapping_sub(self.record.clock_offset.get());
        self.record.cpu_ns.set(0);
        self.record.elapsed_ns.set(0);
        (self.start_ns, self.start_cpu_ns) =
            (clock::read_monotonic_ns(), CpuClock::Exact.read(tid));
    }
}
