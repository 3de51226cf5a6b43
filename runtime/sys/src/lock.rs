//! A mutex that a signal handler may take, since its holder cannot be interrupted by one.

use crate::signals::SignalsBlocked;
use crate::syscall::Capability;
use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use rustix::thread::futex;

const UNLOCKED: u32 = 0;
const LOCKED: u32 = 1;
const CONTENDED: u32 = 2;

#[derive(Default)]
pub struct Lock<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the value is accessed only through a guard.
unsafe impl<T: Send> Sync for Lock<T> {}

/// It cannot outlive the `SignalsBlocked` that it was taken with.
pub struct Guard<'a, T>(&'a Lock<T>, PhantomData<&'a SignalsBlocked>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { state: AtomicU32::new(UNLOCKED), value: UnsafeCell::new(value) }
    }

    pub fn try_lock<'a>(&'a self, _: &'a SignalsBlocked) -> Option<Guard<'a, T>> {
        let is_acquired = self.state.compare_exchange(UNLOCKED, LOCKED, Acquire, Relaxed).is_ok();
        is_acquired.then(|| Guard(self, PhantomData))
    }

    /// The value as a forked child inherited it, perhaps in the middle of another thread's update.
    ///
    /// # Safety
    /// The caller is the only thread of a new child, and the lock is not used again.
    #[expect(clippy::mut_from_ref)]
    pub unsafe fn get_inherited(&self) -> &mut T {
        // SAFETY: the caller's guarantee.
        unsafe { &mut *self.value.get() }
    }

    pub fn lock<'a>(&'a self, blocked: &'a SignalsBlocked) -> Guard<'a, T> {
        // A waiter is not woken if a seccomp filter has since forbidden `futex`.
        const TIMEOUT: futex::Timespec = futex::Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
        self.try_lock(blocked).unwrap_or_else(|| {
            while self.state.swap(CONTENDED, Acquire) != UNLOCKED {
                if Capability::Futex.is_allowed() {
                    let _ =
                        futex::wait(&self.state, futex::Flags::PRIVATE, CONTENDED, Some(&TIMEOUT));
                }
                core::hint::spin_loop();
            }
            Guard(self, PhantomData)
        })
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        if self.0.state.swap(UNLOCKED, Release) == CONTENDED && Capability::Futex.is_allowed() {
            let _ = futex::wake(&self.0.state, futex::Flags::PRIVATE, 1);
        }
    }
}
