//! The few perf event descriptors that stay open. They are numbered above the program's limit, or
//! else far from the numbers that it gets. Each is verified before use, since the program may
//! have closed it.

use crate::arena;
use crate::lock::Lock;
use crate::process::{Resource, get_limit};
use crate::signals::SignalsBlocked;
use crate::syscall::{Capability, invoke};
use callmon_events::kernel::Reading;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU64};
use once_cell::race::OnceRef;
use rustix::fd::{AsRawFd, BorrowedFd, IntoRawFd, OwnedFd};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Rlimit, getrlimit, prlimit};

const MAX_DESCRIPTORS: usize = 4096;
/// Where the limit cannot be raised, at most the limit divided by this is used.
const LIMIT_DIVISOR: u64 = 4;

#[derive(Default)]
struct Slot {
    /// 0 while the slot is free.
    number: AtomicI32,
    event_id: AtomicU64,
}

/// The descriptors of one process.
#[derive(Default)]
pub struct DescriptorTable {
    slots: OnceRef<'static, [Slot; MAX_DESCRIPTORS]>,
    limit_lock: Lock<()>,
}

pub struct Descriptor {
    table: &'static DescriptorTable,
    slot: &'static Slot,
}

/// The kernel's id for the event, which it never reuses.
fn get_event_id(number: i32) -> Option<u64> {
    const PERF_EVENT_IOC_ID: usize = 0x8000_2407 | size_of::<usize>() << 16;
    let mut id = 0u64;
    let arguments = [number as usize, PERF_EVENT_IOC_ID, &raw mut id as usize];
    // SAFETY: a perf event writes its id, and no other file implements the request.
    unsafe { invoke(Capability::PerfEvents, libc::SYS_ioctl, arguments) }.ok().map(|_| id)
}

impl Slot {
    fn get_verified_number(&self) -> Option<i32> {
        Some(self.number.load(Relaxed)).filter(|&number| {
            number > 0 && get_event_id(number) == Some(self.event_id.load(Relaxed))
        })
    }

    fn close(&self) {
        if let Some(number) = self.get_verified_number() {
            // SAFETY: it is still our event.
            unsafe { rustix::io::close(number) };
        }
        self.number.store(0, Relaxed);
    }
}

fn get_descriptor_limit() -> u64 {
    get_limit(Resource::Nofile).unwrap_or(u64::MAX)
}

fn duplicate_below_limit(event: &OwnedFd) -> Option<OwnedFd> {
    let top = get_descriptor_limit().min(1024);
    fcntl_dupfd_cloexec(event, (top - top / LIMIT_DIVISOR) as i32).ok()
}

impl DescriptorTable {
    /// Keeps a duplicate of `event` open. Returns `None` if the runtime's share is used up.
    pub fn insert(&'static self, event: &OwnedFd, blocked: &SignalsBlocked) -> Option<Descriptor> {
        let allocate = || {
            let block = arena::allocate(size_of::<Slot>() * MAX_DESCRIPTORS)?;
            // SAFETY: the block is zeroed, which is a free slot, and is never freed.
            Some(unsafe { block.cast().as_ref() })
        };
        let slots = self.slots.get_or_try_init(|| allocate().ok_or(())).ok()?;
        let acquire = |slot: &Slot| slot.number.compare_exchange(0, -1, Relaxed, Relaxed).is_ok();
        let index = slots.iter().position(acquire)?;
        let descriptor = Descriptor { table: self, slot: &slots[index] };
        let is_within_share = (index as u64) < get_descriptor_limit() / LIMIT_DIVISOR;
        descriptor.assign(event, is_within_share, blocked).map(|()| descriptor)
    }

    /// For a forked child, which has duplicates of all its parent's descriptors.
    pub fn close_all(&self) {
        self.slots.get().into_iter().flatten().for_each(Slot::close);
    }

    /// Raises the soft limit for a moment, so that the duplicate takes none of the program's numbers.
    fn duplicate_above_limit(&self, event: &OwnedFd, blocked: &SignalsBlocked) -> Option<OwnedFd> {
        let _guard = self.limit_lock.lock(blocked);
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        // A large limit has spare numbers anyway, and the kernel's table would grow to its size.
        let (soft, hard) = (current.filter(|&soft| soft <= 1 << 14)?, maximum.unwrap_or(u64::MAX));
        (hard > soft).then_some(())?;
        let raised = Rlimit { current: Some(hard.min(soft + MAX_DESCRIPTORS as u64)), maximum };
        let original = prlimit(None, Resource::Nofile, raised).ok()?;
        let duplicate = fcntl_dupfd_cloexec(event, soft as i32);
        // Another thread may have set a limit of its own in between.
        let replaced = prlimit(None, Resource::Nofile, original).ok();
        if let Some(limit) = replaced.filter(|limit| *limit != raised) {
            let _ = prlimit(None, Resource::Nofile, limit);
        }
        duplicate.ok()
    }
}

impl Descriptor {
    fn assign(&self, event: &OwnedFd, may_use_share: bool, blocked: &SignalsBlocked) -> Option<()> {
        let duplicate = (self.table.duplicate_above_limit(event, blocked))
            .or_else(|| may_use_share.then(|| duplicate_below_limit(event))?)?;
        self.slot.event_id.store(get_event_id(duplicate.as_raw_fd())?, Relaxed);
        self.slot.number.store(duplicate.into_raw_fd(), Relaxed);
        Some(())
    }

    /// Replaces an event that the program has closed.
    pub fn replace(&self, event: &OwnedFd, blocked: &SignalsBlocked) -> Option<()> {
        self.assign(event, true, blocked)
    }

    /// Returns `None` if the program has closed the descriptor.
    pub fn read(&self) -> Option<Reading> {
        // SAFETY: it is still our event.
        Reading::from_descriptor(unsafe {
            BorrowedFd::borrow_raw(self.slot.get_verified_number()?)
        })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.slot.close();
    }
}
