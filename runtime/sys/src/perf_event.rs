//! Perf events that are held by a mapping, so that they need no descriptor.
//!
//! The ring buffer is read-only, so the kernel overwrites it and never stops. Samples carry no
//! data: only their number matters.

use crate::memory::{self, get_page_size};
use crate::signals::SAMPLE_SIGNAL;
use crate::syscall::{Capability, invoke};
use crate::{arch, process};
use callmon_events::kernel::{Attributes, Reading};
use callmon_events::page;
use core::cell::Cell;
use core::ptr::NonNull;
use rustix::fd::{AsRawFd, OwnedFd};

const DATA_HEAD_OFFSET: usize = 1024;
const SAMPLE_BYTES: u64 = 8;
const PERF_RECORD_SAMPLE: u32 = 9;

/// Counts the calling thread, or else all that runs on `cpu`. It changes `errno`.
pub fn open(attributes: &Attributes, cpu: Option<u32>) -> Option<OwnedFd> {
    Capability::PerfEvents.require().and_then(|()| attributes.open(cpu)).ok()
}

pub struct EventMapping {
    start: NonNull<u8>,
    /// 0, or a page.
    ring_bytes: usize,
}

impl EventMapping {
    pub fn new(event: &OwnedFd, has_ring: bool) -> Option<Self> {
        let ring_bytes = if has_ring { get_page_size() } else { 0 };
        let start = memory::map_file(event, get_page_size() + ring_bytes, false).ok()?;
        Some(Self { start, ring_bytes })
    }

    pub fn allows_direct_reads(&self) -> bool {
        // SAFETY: the page is mapped.
        let header = unsafe { self.start.cast::<page::Header>().read_volatile() };
        arch::HAS_COUNTER_REGISTERS && header.capabilities & page::CAN_READ_COUNTER != 0
    }

    /// See `page::read`.
    #[inline]
    pub fn read(&self, is_direct: bool) -> Reading {
        // SAFETY: `page::read` passes the index that the page gives.
        let read_counter = |index| is_direct.then(|| unsafe { arch::read_counter(index) })?;
        // SAFETY: the page is mapped, and only the event's own thread has it.
        unsafe { page::read_counter(self.start.as_ptr().cast(), read_counter, arch::read_cycles) }.0
    }

    fn read_head(&self) -> u64 {
        // SAFETY: the field lies in the first page.
        unsafe { self.start.add(DATA_HEAD_OFFSET).cast::<u64>().read_volatile() }
    }

    /// For a software event with a period of 1, which the kernel never throttles.
    #[inline]
    pub fn count_samples(&self) -> u64 {
        self.read_head() / SAMPLE_BYTES
    }

    fn count_samples_between(&self, mut position: u64, head: u64) -> u64 {
        let ring_bytes = self.ring_bytes as u64;
        if head.wrapping_sub(position) > ring_bytes / 2 {
            return head.wrapping_sub(position) / SAMPLE_BYTES;
        }
        // Throttling records lie between the samples.
        let mut sample_count = 0;
        while position < head {
            let offset = self.ring_bytes + ((position & !7) % ring_bytes) as usize;
            // SAFETY: the offset is aligned, and lies in the ring.
            let [kind, rest] = unsafe { self.start.add(offset).cast::<[u32; 2]>().read_volatile() };
            sample_count += u64::from(kind == PERF_RECORD_SAMPLE);
            position += u64::from(rest >> 16).max(SAMPLE_BYTES);
        }
        sample_count
    }
}

impl Drop for EventMapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { memory::unmap(self.start, get_page_size() + self.ring_bytes) };
    }
}

/// An event that sends `SAMPLE_SIGNAL` to its thread on each overflow.
///
/// Real-time signals queue, so the kernel is told to disable the event after a fixed number of
/// overflows. That bounds the pending signals; the thread then opens another event.
pub struct OverflowEvent {
    pub mapping: EventMapping,
    consumed_head: Cell<u64>,
    remaining_overflows: Cell<u64>,
}

impl OverflowEvent {
    pub fn open(attributes: &Attributes) -> Option<Self> {
        const DISABLED: u64 = 1;
        const F_SETSIG: usize = 10;
        const F_SETOWN_EX: usize = 15;
        const F_OWNER_TID: i32 = 0;
        const PERF_EVENT_IOC_REFRESH: usize = 0x2402;
        let signal_limit = process::get_limit(process::Resource::Sigpending).unwrap_or(u64::MAX);
        let max_overflows = Some((signal_limit / 16).min(1024)).filter(|&count| count >= 8)?;
        let event = open(&Attributes { flags: attributes.flags | DISABLED, ..*attributes }, None)?;
        let mapping = EventMapping::new(&event, true)?;
        let owner = [F_OWNER_TID, process::get_tid() as i32];
        for (number, command, value) in [
            (libc::SYS_fcntl, F_SETOWN_EX, owner.as_ptr() as usize),
            (libc::SYS_fcntl, F_SETSIG, SAMPLE_SIGNAL as usize),
            (libc::SYS_fcntl, libc::F_SETFL as usize, libc::O_ASYNC as usize),
            (libc::SYS_ioctl, PERF_EVENT_IOC_REFRESH, max_overflows as usize),
        ] {
            let arguments = [event.as_raw_fd() as usize, command, value];
            // SAFETY: the kernel only reads the arguments.
            unsafe { invoke(Capability::PerfEvents, number, arguments) }.ok()?;
        }
        Some(Self {
            mapping,
            consumed_head: Cell::new(0),
            remaining_overflows: max_overflows.into(),
        })
    }

    pub fn has_overflows(&self) -> bool {
        self.mapping.read_head() != self.consumed_head.get()
    }

    /// Returns the number of overflows since the last call.
    pub fn take_overflows(&self) -> u64 {
        let head = self.mapping.read_head();
        let count = self.mapping.count_samples_between(self.consumed_head.replace(head), head);
        SignalBalance::get().0.update(|balance| balance + count as i64);
        self.remaining_overflows.update(|remaining| remaining.saturating_sub(count));
        count
    }

    /// Whether the kernel had disabled the event by the last `take_overflows`.
    pub fn is_exhausted(&self) -> bool {
        self.remaining_overflows.get() == 0
    }
}

impl Drop for OverflowEvent {
    fn drop(&mut self) {
        self.take_overflows();
    }
}

/// A thread's overflows that were taken, less the signals that arrived for them. If the signal
/// queue is full, the kernel sends SIGIO instead, which a positive balance identifies.
#[repr(transparent)]
pub struct SignalBalance(Cell<i64>);

crate::define_tls!(SignalBalance, "callmon_signal_balance");

impl SignalBalance {
    pub fn count_signal(&self) {
        self.0.update(|balance| balance - 1);
    }

    pub fn is_signal_missing(&self) -> bool {
        self.0.get() > 0
    }
}
