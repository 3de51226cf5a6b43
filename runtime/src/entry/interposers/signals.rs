//! Shows the program its own signal actions and signal stack, and not the runtime's.

use super::{NextList, define_next, fail_with};
use crate::entry::signal_actions;
use crate::state::signal_stack::SignalStackTls;
use callmon_sys::signals::SignalsBlocked;
use core::ffi::c_int;

type SetAction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
type SetHandler = unsafe extern "C" fn(c_int, usize) -> usize;

unsafe extern "C" {
    fn __sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    fn bsd_signal(signal: c_int, handler: usize) -> usize;
}

define_next!(get_next_sigaction, "sigaction", __sigaction as SetAction as usize);
define_next!(get_next_signal, "signal", bsd_signal as SetHandler as usize);
pub(super) const NEXT: NextList = &[get_next_sigaction, get_next_signal];

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the symbol has this type, and the caller's arguments are passed on. `old` has been
    // filled if the call succeeded.
    unsafe {
        let result =
            core::mem::transmute::<usize, SetAction>(get_next_sigaction())(signal, new, old);
        if let Some(old) = old.as_mut().filter(|_| result == 0)
            && let Some(action) = signal_actions::find_program_action(signal, old.sa_sigaction)
        {
            (old.sa_sigaction, old.sa_flags) = action;
            if old.sa_sigaction == libc::SIG_DFL {
                libc::sigemptyset(&mut old.sa_mask);
            }
        }
        if result == 0 && !new.is_null() {
            signal_actions::intercept(signal);
        }
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    // SAFETY: the symbol has this type, and the caller's arguments are passed on.
    let old =
        unsafe { core::mem::transmute::<usize, SetHandler>(get_next_signal())(signal, handler) };
    let old = signal_actions::find_program_action(signal, old).map_or(old, |(handler, _)| handler);
    signal_actions::intercept(signal);
    old
}

/// What `signal` is in strict ISO C: the handler is reset when it is called.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(signal: c_int, handler: usize) -> usize {
    if handler == libc::SIG_ERR {
        return fail_with(libc::EINVAL) as usize;
    }
    // SAFETY: zero is a valid action, and both are local variables.
    unsafe {
        let [mut new, mut old]: [libc::sigaction; 2] = core::mem::zeroed();
        (new.sa_sigaction, new.sa_flags) = (handler, libc::SA_RESETHAND | libc::SA_NODEFER);
        if sigaction(signal, &new, &mut old) == 0 { old.sa_sigaction } else { libc::SIG_ERR }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sysv_signal(signal: c_int, handler: usize) -> usize {
    // SAFETY: the caller's arguments are passed on.
    unsafe { __sysv_signal(signal, handler) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    let (blocked, stacks) = (SignalsBlocked::block_all(), SignalStackTls::get());
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        match stacks.exchange_program_stack(&blocked, new.as_ref(), (&raw const blocked).addr()) {
            Ok(_) if old.is_null() => {}
            Ok(previous) => old.write(previous),
            Err(error) => return fail_with(error.raw_os_error()),
        }
    }
    0
}
