//! The one word that tells every hook what to do.
//!
//! It is zero until the runtime starts, and needs no relocation or thread pointer to read, so a
//! hook in an ifunc resolver is harmless. The kernel zeroes it again in a forked child, even one
//! that libc does not know of, so a child never writes to its parent's records.

use super::tls::HookTls;
use callmon_format::settings::Timebase;
use callmon_sys::memory::{self, Advice};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize};

/// Set in every mode whose exit hooks have work to do.
pub const NEEDS_EXITS: u8 = 0x10;
/// Set in no mode, but in the `fast_path_state` of a thread that summarizes.
pub const SUMMARIZING: u8 = 0x40;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum HookMode {
    Unstarted = 0,
    /// Paused, or between sessions.
    Idle = 1,
    Sampled = 2,
    TimedByCycles = NEEDS_EXITS,
    TimedByTicks,
    TracedByCycles,
    /// Timed, with a clock or an option that has no fast path of its own.
    Timed,
    /// Sampled, but only inside the `--start-at` functions.
    SampledInTrigger,
    /// Another instance of the runtime records.
    Forwarding,
    /// Timed, with event counters to read in each hook.
    TimedWithCounters,
}

/// It fills the largest page that the architecture has.
#[cfg_attr(target_arch = "aarch64", repr(C, align(65536)))]
#[cfg_attr(not(target_arch = "aarch64"), repr(C, align(4096)))]
pub struct HookPage {
    state: AtomicU32,
    /// The offset of `HookTls` from the thread pointer in `HookMode::Sampled`, and else 0. One
    /// load thus gives the assembly hooks both their test and their state.
    pub counting_offset: AtomicUsize,
}

pub static HOOK_PAGE: HookPage =
    HookPage { state: AtomicU32::new(0), counting_offset: AtomicUsize::new(0) };

/// A mode, a timebase and a generation. A thread whose copy differs must synchronise.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct HookState(u32);

impl HookState {
    /// Equal to no state of a started runtime.
    pub const STALE: Self = Self(0);

    #[inline(always)]
    pub fn load() -> Self {
        Self(HOOK_PAGE.state.load(Acquire))
    }

    #[inline(always)]
    pub fn get_mode(self) -> HookMode {
        // SAFETY: without that bit, the low byte is 0 or was stored by `publish`.
        unsafe { core::mem::transmute(self.0 as u8 & !SUMMARIZING) }
    }

    pub fn mark_summarizing(self) -> Self {
        Self(self.0 | u32::from(SUMMARIZING))
    }

    pub fn is_sampled(self) -> bool {
        matches!(self.get_mode(), HookMode::Sampled | HookMode::SampledInTrigger)
    }

    pub fn is_timed(self) -> bool {
        use HookMode::*;
        matches!(
            self.get_mode(),
            TimedByCycles | TimedByTicks | TracedByCycles | Timed | TimedWithCounters
        )
    }

    pub fn get_timebase(self) -> Timebase {
        Timebase::from_number(self.0 >> 8 & 7).unwrap_or(Timebase::Nanoseconds)
    }
}

#[inline(always)]
pub fn get_mode() -> HookMode {
    HookState::load().get_mode()
}

pub fn publish(mode: HookMode, timebase: Timebase) {
    static GENERATION: AtomicU32 = AtomicU32::new(1);
    let generation = GENERATION.fetch_add(1, Relaxed);
    HOOK_PAGE.counting_offset.store(0, SeqCst);
    HOOK_PAGE.state.store(generation << 11 | (timebase as u32) << 8 | mode as u32, SeqCst);
    if mode == HookMode::Sampled {
        HOOK_PAGE.counting_offset.store(HookTls::get_offset(), SeqCst);
    }
}

/// Does what the kernel does after `reset_on_fork`, where the kernel cannot.
pub fn reset() {
    HOOK_PAGE.counting_offset.store(0, SeqCst);
    HOOK_PAGE.state.store(0, SeqCst);
}

pub fn reset_on_fork() {
    let (start, page_size) = (NonNull::from(&HOOK_PAGE).cast(), memory::get_page_size());
    if page_size <= size_of::<HookPage>() {
        // SAFETY: the static fills the page, and zero is a valid value.
        let _ = unsafe { memory::advise(start, page_size, Advice::LinuxWipeOnFork) };
    }
}
