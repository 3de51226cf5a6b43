//! Signal masks, actions and stacks, by system call: libc hides the two signals that it reserves.

use crate::syscall::{Capability, invoke};
use crate::{Errno, Result, arch, process};
use core::cell::{Cell, RefCell, RefMut};
use core::ffi::{c_int, c_ulong, c_void};
use core::ptr;

/// glibc's SIGSETXID, which no mask, set or handler that a program builds through glibc can name.
pub const SAMPLE_SIGNAL: c_int = 33;
pub const MAX_SIGNAL: c_int = 64;
/// A blocked SIGBUS is fatal, and a write to the profile file can raise one.
const BLOCKED_SET: u64 = !get_signal_bit(libc::SIGBUS);

pub type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

pub const fn get_signal_bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

#[inline(always)]
fn change_mask(operation: c_int, set: u64) -> Option<u64> {
    let mut previous = 0u64;
    let arguments =
        [operation as usize, &raw const set as usize, &raw mut previous as usize, 8, 0, 0];
    // SAFETY: both sets are local variables.
    (unsafe { arch::raw_syscall(libc::SYS_rt_sigprocmask, arguments) } == 0).then_some(previous)
}

/// Proof that no signal handler can interrupt this thread. Dropping it restores the mask.
pub struct SignalsBlocked {
    mask_to_restore: Cell<Option<u64>>,
}

impl SignalsBlocked {
    /// If a seccomp filter forbids it, handlers can still run; hooks then detect the reentry.
    #[inline(always)]
    pub fn block_all() -> Self {
        let is_allowed = Capability::SignalMask.is_allowed();
        let previous = if is_allowed { change_mask(libc::SIG_BLOCK, BLOCKED_SET) } else { None };
        Self { mask_to_restore: Cell::new(previous) }
    }

    /// # Safety
    /// Signals are blocked, as in a handler that was installed with `Action::blocking_all`.
    pub unsafe fn assume_blocked() -> Self {
        Self { mask_to_restore: Cell::new(None) }
    }

    /// Removes `signal` from the mask that is restored.
    pub fn unblock_on_drop(&self, signal: c_int) {
        self.mask_to_restore.update(|mask| mask.map(|mask| mask & !get_signal_bit(signal)));
    }
}

impl Drop for SignalsBlocked {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(mask) = self.mask_to_restore.get() {
            change_mask(libc::SIG_SETMASK, mask);
        }
    }
}

/// A thread's own data, which its signal handlers also use.
#[derive(Default)]
pub struct SignalCell<T>(RefCell<T>);

impl<T> SignalCell<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    pub fn borrow_mut<'a>(&'a self, _: &'a SignalsBlocked) -> RefMut<'a, T> {
        self.0.borrow_mut()
    }
}

/// Consumes the SIGXFSZ or SIGPIPE that accompanies `error`, while it is still blocked.
pub(crate) fn consume_error_signal(error: Errno) -> Errno {
    let set = match error {
        Errno::FBIG => get_signal_bit(libc::SIGXFSZ),
        Errno::PIPE => get_signal_bit(libc::SIGPIPE),
        _ => return error,
    };
    let timeout = [0usize; 2];
    let arguments = [&raw const set as usize, 0, &raw const timeout as usize, 8];
    // SAFETY: the set and the timeout are local variables.
    let _ = unsafe { invoke(Capability::StandardError, libc::SYS_rt_sigtimedwait, arguments) };
    error
}

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Action {
    pub handler: usize,
    pub flags: c_ulong,
    pub restorer: usize,
    pub mask: [u32; 2],
}

impl Action {
    /// Runs `handler` on the signal stack, with the signals of `SignalsBlocked` blocked.
    pub fn blocking_all(handler: Handler) -> Self {
        let (restorer_flag, restorer) = arch::get_signal_restorer();
        let flags = (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as c_ulong;
        let mask = [BLOCKED_SET as u32, (BLOCKED_SET >> 32) as u32];
        Self { handler: handler as usize, flags: flags | restorer_flag, restorer, mask }
    }

    /// This action, but with `handler`, which takes a `siginfo_t` and a context.
    pub fn with_handler(self, handler: Handler) -> Self {
        let (handler, flags) = (handler as usize, self.flags | libc::SA_SIGINFO as c_ulong);
        // 32-bit Arm has another frame layout, and so another restorer, without `SA_SIGINFO`.
        let (restorer_flag, restorer) = match cfg!(target_arch = "arm") && flags != self.flags {
            true => arch::get_signal_restorer(),
            false => (0, self.restorer),
        };
        Self { handler, flags: flags | restorer_flag, restorer, ..self }
    }

    pub fn has_handler(&self) -> bool {
        self.handler != libc::SIG_DFL && self.handler != libc::SIG_IGN
    }

    pub fn has_flag(&self, flag: c_int) -> bool {
        self.flags as c_int & flag != 0
    }
}

pub fn get_action(signal: c_int) -> Result<Action> {
    // SAFETY: no action is installed.
    unsafe { exchange_action(signal, None) }
}

/// Returns the previous action.
///
/// # Safety
/// A handler in `new` stays loaded and matches its flags.
pub unsafe fn exchange_action(signal: c_int, new: Option<&Action>) -> Result<Action> {
    let mut previous = Action::default();
    let new = new.map_or(ptr::null(), ptr::from_ref);
    let arguments = [signal as usize, new as usize, &raw mut previous as usize, 8];
    // SAFETY: the caller's guarantee.
    unsafe { invoke(Capability::SignalSetup, libc::SYS_rt_sigaction, arguments) }.map(|_| previous)
}

pub fn raise(signal: c_int) {
    let (pid, tid) = (process::get_pid(), process::get_tid());
    let arguments = [pid.unwrap_or(0) as usize, tid as usize, signal as usize];
    // SAFETY: no argument is a pointer.
    let _ = unsafe { invoke(Capability::SignalSetup, libc::SYS_tgkill, arguments) };
}

pub const DISABLED_STACK: libc::stack_t =
    libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

/// Returns the previous signal stack.
///
/// # Safety
/// `new` stays mapped and otherwise unused while it is installed.
pub unsafe fn exchange_stack(new: Option<&libc::stack_t>) -> Result<libc::stack_t> {
    let mut previous = DISABLED_STACK;
    let arguments = [new.map_or(ptr::null(), ptr::from_ref) as usize, &raw mut previous as usize];
    // SAFETY: the caller's guarantee.
    unsafe { invoke(Capability::SignalSetup, libc::SYS_sigaltstack, arguments) }.map(|_| previous)
}
