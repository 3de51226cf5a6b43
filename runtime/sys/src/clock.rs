//! The clocks. All but the cycle counter give nanoseconds, and 0 if they cannot be read.
//!
//! They bypass libc, since a program may define its own `clock_gettime`, with hooks or with a
//! simulated time.

use crate::syscall::{Capability, invoke};
use crate::{arch, maps, memory, vdso};
use callmon_format::settings::Timebase;
use core::num::NonZeroUsize;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use once_cell::race::OnceNonZeroUsize;

/// What a thread's CPU clock counts, as the kernel encodes it in a clock id.
#[derive(Clone, Copy)]
pub enum CpuClock {
    /// Scheduler ticks that found the thread running.
    AllTicks = 0,
    /// Those that found it in user mode.
    UserTicks = 1,
    Exact = 2,
}

impl CpuClock {
    /// `tid` 0 is the calling thread.
    pub fn get_id(self, tid: u32) -> libc::clockid_t {
        const PER_THREAD: i32 = 4;
        (!(tid as i32) << 3) | PER_THREAD | self as i32
    }

    pub fn read(self, tid: u32) -> u64 {
        read_by_syscall(self.get_id(tid))
    }
}

/// The kernel's word-sized `timespec`.
type Timespec = [isize; 2];

static VDSO_CLOCK_GETTIME: OnceNonZeroUsize = OnceNonZeroUsize::new();

/// Until this is called, each reading is a system call.
pub fn enable_vdso() {
    if let Some(function) = vdso::find_function("clock_gettime").and_then(NonZeroUsize::new) {
        let _ = VDSO_CLOCK_GETTIME.set(function);
    }
}

fn read_by_syscall(id: libc::clockid_t) -> u64 {
    let mut time: Timespec = [0; 2];
    let arguments = [id as usize, &raw mut time as usize];
    // SAFETY: the call only fills `time`.
    let _ = unsafe { invoke(Capability::CpuClocks, libc::SYS_clock_gettime, arguments) };
    callmon_format::convert_timespec_to_ns(time[0] as _, time[1] as _)
}

fn read_wall_clock(id: libc::clockid_t) -> u64 {
    type ClockGettime = unsafe extern "C" fn(libc::clockid_t, *mut Timespec) -> i32;
    let function = VDSO_CLOCK_GETTIME.get().filter(|_| Capability::WallClocks.is_allowed());
    let Some(function) = function else { return read_by_syscall(id) };
    let mut time: Timespec = [0; 2];
    // SAFETY: the vDSO's function has this type, and only fills `time`.
    unsafe { core::mem::transmute::<usize, ClockGettime>(function.get())(id, &mut time) };
    callmon_format::convert_timespec_to_ns(time[0] as _, time[1] as _)
}

pub fn read_monotonic_ns() -> u64 {
    read_wall_clock(libc::CLOCK_MONOTONIC)
}

pub fn read_unix_ns() -> u64 {
    read_wall_clock(libc::CLOCK_REALTIME)
}

/// The kernel visits every thread to compute it.
pub fn read_process_cpu_ns() -> u64 {
    read_by_syscall(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// The monotonic clock and the cycle counter at one instant, to calibrate the counter.
pub fn read_ns_and_cycles() -> Option<(u64, u64)> {
    Capability::WallClocks.require().ok()?;
    let attempts =
        [(); 3].map(|()| (read_monotonic_ns(), arch::read_cycles(), read_monotonic_ns()));
    let (before, cycles, after) =
        attempts.into_iter().min_by_key(|(before, _, after)| after.wrapping_sub(*before))?;
    Some((before.midpoint(after), cycles))
}

/// The interval of the scheduler tick.
pub fn get_tick_ns() -> u64 {
    static TICK_NS: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let read_resolution = || {
        let mut time: Timespec = [0; 2];
        let arguments = [libc::CLOCK_MONOTONIC_COARSE as usize, &raw mut time as usize];
        // SAFETY: the call only fills `time`.
        let _ = unsafe { invoke(Capability::Files, libc::SYS_clock_getres, arguments) };
        NonZeroUsize::new(time[1] as usize).unwrap_or(NonZeroUsize::MIN)
    };
    TICK_NS.get_or_init(read_resolution).get() as u64
}

/// `timebase` as thread `tid` would read it now.
#[inline]
pub fn read(timebase: Timebase, tid: u32) -> u64 {
    match timebase {
        Timebase::Cycles if Capability::WallClocks.is_allowed() => arch::read_cycles(),
        Timebase::Cycles => 0,
        Timebase::Best | Timebase::Nanoseconds => read_monotonic_ns(),
        Timebase::Microseconds => read_monotonic_ns() / 1000 * 1000,
        Timebase::ThreadCpu => CpuClock::Exact.read(tid),
        Timebase::Ticks => read_wall_clock(libc::CLOCK_MONOTONIC_COARSE),
    }
}

/// Resolves `Best`, and replaces a cycle counter that is not invariant.
pub fn resolve_timebase(requested: Timebase) -> Timebase {
    match requested {
        Timebase::Best | Timebase::Cycles if arch::has_invariant_cycles() => Timebase::Cycles,
        Timebase::Best | Timebase::Cycles => Timebase::Nanoseconds,
        other => other,
    }
}

/// The shortest interval that `timebase` resolves. For a fine clock, that is the cost of a read.
pub fn measure_resolution_ns(timebase: Timebase) -> u64 {
    const READ_COUNT: u64 = 32;
    match timebase {
        Timebase::Ticks => get_tick_ns(),
        Timebase::Microseconds => 1000,
        _ => {
            let attempts = [(); 3].map(|()| {
                let start_ns = read_monotonic_ns();
                // Arm's generic timer can be read several times within one of its steps.
                (0..READ_COUNT).fold(0, |last, _| {
                    (0..1000).map(|_| read(timebase, 0)).find(|&now| now != last).unwrap_or(last)
                });
                read_monotonic_ns().saturating_sub(start_ns) / READ_COUNT
            });
            attempts.into_iter().min().unwrap_or(0).max(1)
        }
    }
}

/// The address of the coarse clock's two words, or 0. The assembly fast paths read it.
pub static COARSE_CLOCK_ADDRESS: AtomicUsize = AtomicUsize::new(0);

/// A value that changes on each tick, or 0 unless `find_coarse_clock` has succeeded.
#[inline(always)]
pub fn read_tick_token() -> u64 {
    let words = COARSE_CLOCK_ADDRESS.load(Relaxed) as *const u64;
    if words.is_null() {
        return 0;
    }
    // SAFETY: the kernel's page stays mapped and readable.
    unsafe { words.read_volatile() << 32 ^ words.add(1).read_volatile() }
}

/// Searches the vDSO's data page for the coarse clock's seconds and nanoseconds. Its layout is
/// private, so the words are found by their values, and are used only to detect a new tick.
pub fn find_coarse_clock() -> bool {
    let search = |page: usize| {
        let now_ns = read(Timebase::Ticks, 0);
        let expected = [now_ns / 1_000_000_000, now_ns % 1_000_000_000];
        let mut addresses = (page..page + memory::MIN_PAGE_SIZE - 8).step_by(8);
        // SAFETY: the page is readable.
        addresses
            .find(|&address| unsafe { (address as *const [u64; 2]).read_volatile() } == expected)
    };
    if COARSE_CLOCK_ADDRESS.load(Relaxed) == 0 {
        let page = maps::find_map(|range, path| (path == b"[vvar]").then_some(range.start))
            .filter(|&page| memory::is_readable(page));
        // A tick can fall between reading the clock and searching.
        let address = page.and_then(|page| search(page).or_else(|| search(page)));
        COARSE_CLOCK_ADDRESS.store(address.unwrap_or(0), Relaxed);
    }
    COARSE_CLOCK_ADDRESS.load(Relaxed) != 0
}
