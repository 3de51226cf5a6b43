//! Ends the launcher with the program's status, even if the launcher itself aborts.

use super::signal_set::SignalSet;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

const RUNNING: i32 = -1;
static PROGRAM_STATUS: AtomicI32 = AtomicI32::new(RUNNING);
static HAS_ABORTED: AtomicBool = AtomicBool::new(false);

/// A failed allocation calls `abort`. From now on, that suspends only the calling thread until
/// the main thread, which must not allocate meanwhile, calls `publish_status`.
pub fn intercept_aborts() {
    extern "C" fn handle_abort(_: i32) {
        HAS_ABORTED.store(true, SeqCst);
        match PROGRAM_STATUS.load(SeqCst) {
            RUNNING => loop {
                // SAFETY: it has no preconditions.
                unsafe { libc::pause() };
            },
            status => exit_immediately(ExitStatus::from_raw(status)),
        }
    }
    // SAFETY: the handler makes only async-signal-safe calls.
    unsafe { libc::signal(libc::SIGABRT, handle_abort as *const () as libc::sighandler_t) };
}

/// Does not return if a thread has aborted, since joining that thread would block forever.
pub fn publish_status(status: ExitStatus) {
    PROGRAM_STATUS.store(status.into_raw(), SeqCst);
    if HAS_ABORTED.load(SeqCst) {
        exit_immediately(status);
    }
}

fn exit_immediately(status: ExitStatus) -> ! {
    // SAFETY: it skips the exit handlers, which could need a lock that the aborted thread holds.
    unsafe { libc::_exit(raise_or_get_code(status).into()) }
}

/// Dies of the program's signal, without a core file of our own, or returns its exit code.
pub fn propagate_status(status: ExitStatus) -> ExitCode {
    raise_or_get_code(status).into()
}

fn raise_or_get_code(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else { return status.code().unwrap_or(2) as u8 };
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // SAFETY: the process is meant to end here.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        SignalSet::from_signal(signal).apply_to_mask(libc::SIG_UNBLOCK);
        libc::raise(signal);
    }
    128 + signal as u8
}
