//! `perf_event_open` and `read`, as linux/perf_event.h defines them.

use rustix::fd::{AsFd, FromRawFd, OwnedFd};
use rustix::io::{Errno, Result};

pub const HARDWARE: u32 = 0;
pub const SOFTWARE: u32 = 1;
pub const CACHE: u32 = 3;
pub const RAW: u32 = 4;

pub const EXCLUDE_USER: u64 = 1 << 4;
pub const EXCLUDE_KERNEL: u64 = 1 << 5;
pub const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
/// The lower of the two bits of `precise_ip`.
pub const PRECISE: u64 = 1 << 15;
pub const USER_ONLY: u64 = EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR;

/// The fields of `perf_event_attr` that events differ in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// `type`.
    pub pmu: u32,
    /// `config`, `config1` and `config2`.
    pub config: [u64; 3],
    pub flags: u64,
    pub period: u64,
}

impl Attributes {
    /// Overflows after each `period` nanoseconds of a thread's time in user space.
    pub fn from_user_time_period(period: u64) -> Self {
        Self { pmu: SOFTWARE, config: [crate::names::TASK_CLOCK, 0, 0], flags: USER_ONLY, period }
    }

    /// Counts the calling thread, or else all that runs on `cpu`. It changes `errno`.
    pub fn open(&self, cpu: Option<u32>) -> Result<OwnedFd> {
        const SIZE: u64 = 72;
        const READ_BOTH_TIMES: u64 = 3;
        const FD_CLOEXEC: usize = 8;
        let Self { pmu, config: [config, config1, config2], flags, period } = *self;
        let type_and_size = u64::from(pmu) | SIZE << 32;
        let words = [type_and_size, config, period, 0, READ_BOTH_TIMES, flags, 0, config1, config2];
        let (pid, cpu) = cpu.map_or((0, -1), |cpu| (-1, cpu as i32));
        // SAFETY: the kernel only reads the words, and the descriptor is new.
        unsafe {
            match libc::syscall(libc::SYS_perf_event_open, &words, pid, cpu, -1, FD_CLOEXEC) {
                ..0 => Err(Errno::from_raw_os_error(*libc::__errno_location())),
                descriptor => Ok(OwnedFd::from_raw_fd(descriptor as i32)),
            }
        }
    }
}

/// The kernel keeps the count in 64 bits, however narrow the counter is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub count: u64,
    pub enabled_ns: u64,
    /// The part of `enabled_ns` in which it had a counter.
    pub running_ns: u64,
}

impl Reading {
    pub fn from_descriptor(event: impl AsFd) -> Option<Self> {
        let mut words = [[0u8; 8]; 3];
        (rustix::io::read(event, words.as_flattened_mut()) == Ok(24)).then_some(())?;
        let [count, enabled_ns, running_ns] = words.map(u64::from_ne_bytes);
        Some(Self { count, enabled_ns, running_ns })
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    fn combine(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            count: combine(self.count, other.count),
            enabled_ns: combine(self.enabled_ns, other.enabled_ns),
            running_ns: combine(self.running_ns, other.running_ns),
        }
    }
}
