//! POSIX timers on a thread's CPU clocks.

use crate::clock::CpuClock;
use crate::syscall::{Capability, invoke};
use crate::{arch, environment, process};
use once_cell::race::OnceBool;

/// It holds one unit of `RLIMIT_SIGPENDING`, and never has more than one signal pending.
pub struct CpuTimer(i32);

impl CpuTimer {
    /// Sends `signal` to the calling thread on the first tick after each `interval_ns` of `clock`.
    pub fn start(clock: CpuClock, signal: i32, interval_ns: u32) -> Option<Self> {
        // SAFETY: zero is a valid `sigevent`. The kernel reads it and the times, and fills `id`.
        unsafe {
            let (mut event, mut id): (libc::sigevent, i32) = (core::mem::zeroed(), 0);
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = process::get_tid() as i32;
            let arguments =
                [clock.get_id(0) as usize, &raw const event as usize, &raw mut id as usize];
            invoke(Capability::Timers, libc::SYS_timer_create, arguments).ok()?;
            let (timer, times) = (Self(id), [0, interval_ns as usize, 0, interval_ns as usize]);
            let arguments = [id as usize, 0, times.as_ptr() as usize];
            invoke(Capability::Timers, libc::SYS_timer_settime, arguments).ok().map(|_| timer)
        }
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        let _ = unsafe { invoke(Capability::Timers, libc::SYS_timer_delete, [self.0 as usize]) };
    }
}

/// Older kernels signal from the tick itself, which interrupts a system call that is about to block.
pub fn are_signals_deferred() -> bool {
    static ARE_DEFERRED: OnceBool = OnceBool::new();
    ARE_DEFERRED.get_or_init(|| {
        let Some(names) = process::get_system_names() else { return false };
        let parts = names.release().to_bytes().split(|byte| !byte.is_ascii_digit());
        let mut numbers = parts.filter_map(environment::parse);
        let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        arch::DEFERRED_TIMER_SIGNALS_VERSION.is_some_and(|first| version >= first)
    })
}
