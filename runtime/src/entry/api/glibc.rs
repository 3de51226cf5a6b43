//! Replaces glibc's profiler, so that it stays off and its controls apply to the runtime.

use super::set_recording;
use crate::control::requests::Request;
use crate::entry::requests::send_request;
use crate::entry::stubs::export_with_caller;
use crate::modules::loader;
use core::ffi::c_int;

/// Called by the start-up code of a program linked with `-pg`, or even earlier by a library's
/// `_init`, when libc may not be ready.
#[unsafe(no_mangle)]
extern "C" fn __monstartup(_low: usize, _high: usize) {
    crate::entry::startup::get_started_state();
}

/// Called by a program that starts profiling itself.
#[unsafe(no_mangle)]
extern "C" fn monstartup(_low: usize, _high: usize) {
    send_request(Request::Resume, 0);
}

extern "C" fn set_profiling(is_on: c_int, _: usize, hook: usize, sp: usize, fp: usize) {
    set_recording((is_on != 0).into(), 0, hook, sp, fp);
}

export_with_caller!(moncontrol __moncontrol => set_profiling);

/// Programs call this before `_exit` to get their gmon.out. When libc's `exit` calls it, ours
/// comes anyway, after the destructors.
extern "C" fn clean_up(_: usize, _: usize, caller: usize, _: usize, _: usize) {
    if !loader::find_object(caller).is_some_and(|object| object.is_libc()) {
        send_request(Request::WriteGmon, 0);
    }
}

export_with_caller!(_mcleanup => clean_up);
