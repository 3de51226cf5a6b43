//! The functions that a program calls to control the runtime.

mod c;
mod codewarrior;
mod glibc;
pub mod regions;

use super::dispatch;
use super::requests::send_request;
use crate::control::requests::Request;
use crate::state::hook_context::HookKind;
use core::ffi::c_int;

/// Pauses or resumes. Calls that ended during the pause must not stay open until the next hook.
#[unsafe(link_section = "callmon_hooks")]
extern "C" fn set_recording(
    is_on: usize,
    _: usize,
    return_address: usize,
    sp: usize,
    fp: usize,
) -> c_int {
    let is_on = is_on as u16 != 0;
    let result = send_request(if is_on { Request::Resume } else { Request::Pause }, 0);
    if is_on {
        dispatch::exit_slow_path(0, 0, return_address, sp, fp, HookKind::Mcount);
    }
    result
}
