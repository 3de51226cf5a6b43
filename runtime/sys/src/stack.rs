//! Stacks of the runtime's own, so that the program's may be tiny.

use crate::signals::SignalsBlocked;
use crate::syscall::Capability;
use crate::{arch, arena, memory, valgrind};
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize};
use rustix::thread::futex;

const WORK_STACK_BYTES: usize = 256 << 10;
/// Larger than any frame of the runtime, since ARMv7 has no stack probes.
const WORK_STACK_GUARD_BYTES: usize = 64 << 10;

/// The tops of unused work stacks, or 0. A thread holds one only while it is in a slow path.
static IDLE_STACKS: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; _];
/// Past this many stacks a thread waits for one, so that a burst of threads costs no address space.
const USUAL_STACK_COUNT: u32 = 32;
static STACK_COUNT: AtomicU32 = AtomicU32::new(0);
static RELEASE_COUNT: AtomicU32 = AtomicU32::new(0);
static WAITER_COUNT: AtomicU32 = AtomicU32::new(0);
static BUSY_STACK_COUNT: AtomicU32 = AtomicU32::new(0);

/// A stack above `guard_bytes` of inaccessible memory. It is never freed.
pub fn allocate(bytes: usize, guard_bytes: usize) -> Option<Range<usize>> {
    let page_size = memory::get_page_size();
    let [bytes, guard_bytes] = [bytes, guard_bytes].map(|size| size.next_multiple_of(page_size));
    let start = arena::allocate_fresh(guard_bytes + bytes, page_size)?.as_ptr() as usize;
    let stack = start + guard_bytes..start + guard_bytes + bytes;
    // SAFETY: the guard pages are new, and never accessed.
    let _ = unsafe { memory::protect(start..stack.start, libc::PROT_NONE) };
    Some(stack)
}

/// Runs `work` on a work stack. Returns `None` if there is no memory for one.
#[inline(always)]
pub fn run_on_work_stack(_: &SignalsBlocked, mut work: &mut dyn FnMut()) -> Option<()> {
    unsafe extern "C" fn run(work: *mut u8) {
        // SAFETY: the argument is the closure below.
        valgrind::suppress_errors(unsafe { &mut *work.cast::<&mut dyn FnMut()>() });
    }
    let top = acquire_work_stack()?;
    BUSY_STACK_COUNT.fetch_add(1, SeqCst);
    // SAFETY: this thread alone has the stack.
    unsafe { arch::call_on_stack(top as *mut u8, run, (&raw mut work).cast()) };
    BUSY_STACK_COUNT.fetch_sub(1, SeqCst);
    release_work_stack(top);
    Some(())
}

#[inline(never)]
fn acquire_work_stack() -> Option<usize> {
    loop {
        let release_count = RELEASE_COUNT.load(SeqCst);
        let idle = IDLE_STACKS.iter().filter(|slot| slot.load(SeqCst) != 0);
        if let Some(top) = idle.map(|slot| slot.swap(0, AcqRel)).find(|&top| top != 0) {
            return Some(top);
        }
        if STACK_COUNT.load(SeqCst) < USUAL_STACK_COUNT || !wait_for_release(release_count) {
            STACK_COUNT.fetch_add(1, SeqCst);
            let stack = allocate(WORK_STACK_BYTES, WORK_STACK_GUARD_BYTES)?;
            valgrind::register_stack(stack.clone());
            return Some(stack.end);
        }
    }
}

/// Returns `false` if no stack is released in time: their holders may be waiting for this thread.
fn wait_for_release(release_count: u32) -> bool {
    const TIMEOUT: futex::Timespec = futex::Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
    if Capability::Futex.is_allowed() {
        WAITER_COUNT.fetch_add(1, SeqCst);
        let _ = futex::wait(&RELEASE_COUNT, futex::Flags::PRIVATE, release_count, Some(&TIMEOUT));
        WAITER_COUNT.fetch_sub(1, SeqCst);
    }
    RELEASE_COUNT.load(SeqCst) != release_count
}

fn release_work_stack(top: usize) {
    // The stack is leaked if every slot is occupied.
    IDLE_STACKS.iter().any(|slot| slot.compare_exchange(0, top, SeqCst, Relaxed).is_ok());
    RELEASE_COUNT.fetch_add(1, SeqCst);
    if WAITER_COUNT.load(SeqCst) > 0 && Capability::Futex.is_allowed() {
        let _ = futex::wake(&RELEASE_COUNT, futex::Flags::PRIVATE, 1);
    }
}

/// The number of threads in `run_on_work_stack`. In a forked child it includes the parent's.
pub fn count_busy_stacks() -> u32 {
    BUSY_STACK_COUNT.load(SeqCst)
}
