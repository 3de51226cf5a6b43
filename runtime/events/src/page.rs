//! The page through which a thread reads its own counter with no system call.

use crate::kernel::Reading;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

pub const CAN_READ_COUNTER: u64 = 1 << 2;
pub const HAS_TIME: u64 = 1 << 3;
pub const HAS_SHORT_TIME: u64 = 1 << 5;

/// The start of `perf_event_mmap_page`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Header {
    pub versions: [u32; 2],
    pub lock: u32,
    /// The counter's number plus one, or 0 while it cannot be read.
    pub index: u32,
    pub offset: u64,
    pub time_enabled: u64,
    pub time_running: u64,
    pub capabilities: u64,
    pub pmc_width: u16,
    pub time_shift: u16,
    pub time_mult: u32,
    pub time_offset: u64,
    pub time_zero: u64,
    pub sizes: [u32; 2],
    pub time_cycles: u64,
    pub time_mask: u64,
}

/// Returns the reading, and whether it is current. If it is not, it dates from when the kernel last
/// scheduled the event. `counter` reads a register by its number, or returns `None`.
///
/// # Safety
/// `page` can be read, and belongs to an event of the calling thread.
#[inline]
pub unsafe fn read_counter(
    page: *const Header,
    mut counter: impl FnMut(u32) -> Option<u64>,
    cycles: impl Fn() -> u64,
) -> (Reading, bool) {
    macro_rules! field {
        ($name:ident) => {
            // SAFETY: see above.
            unsafe { (&raw const (*page).$name).read_volatile() }
        };
    }
    loop {
        let lock = field!(lock);
        compiler_fence(SeqCst);
        let (index, capabilities) = (field!(index), field!(capabilities));
        let mut reading = Reading {
            count: field!(offset),
            enabled_ns: field!(time_enabled),
            running_ns: field!(time_running),
        };
        let number = index.checked_sub(1).filter(|_| capabilities & CAN_READ_COUNTER != 0);
        let raw = number.and_then(&mut counter);
        if let Some(raw) = raw {
            let unused = 64 - u32::from(field!(pmc_width)).clamp(1, 64);
            reading.count = reading.count.wrapping_add(((raw << unused) as i64 >> unused) as u64);
        }
        if raw.is_some() && capabilities & HAS_TIME != 0 {
            let mut now = cycles();
            if capabilities & HAS_SHORT_TIME != 0 {
                let base = field!(time_cycles);
                now = base.wrapping_add(now.wrapping_sub(base) & field!(time_mask));
            }
            let scaled = (u128::from(now) * u128::from(field!(time_mult)))
                .wrapping_shr(field!(time_shift).into());
            let elapsed_ns = field!(time_offset).wrapping_add(scaled as u64);
            reading.enabled_ns = reading.enabled_ns.wrapping_add(elapsed_ns);
            reading.running_ns = reading.running_ns.wrapping_add(elapsed_ns);
        }
        compiler_fence(SeqCst);
        if field!(lock) == lock {
            return (reading, raw.is_some());
        }
    }
}
