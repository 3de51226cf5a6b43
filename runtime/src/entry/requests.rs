//! Sends a request to the instance of the runtime that records.

use super::thread_access::{with_process, with_thread_of};
use super::{instances, startup};
use crate::api_types::Error;
use crate::control::CurrentThread;
use crate::control::requests::{Request, handle_request};
use crate::state::hook_state::{self, HookMode};
use core::ffi::c_int;

/// A negative result is an `Error`. Each caller passes the argument that its request documents.
#[unsafe(link_section = "callmon_hooks")]
pub extern "C" fn send_request(request: Request, argument: usize) -> c_int {
    startup::start();
    if hook_state::get_mode() == HookMode::Forwarding {
        return instances::forward_request(request, argument);
    }
    let result = with_process(|process, blocked| {
        let handle = |thread: Option<&CurrentThread<'_>>| {
            // SAFETY: see above.
            Some(unsafe { handle_request(process, blocked, thread, request, argument) })
        };
        let result = with_thread_of(process, blocked, |thread| handle(Some(thread)))
            .or_else(|| handle(None));
        if request.changes_session() {
            with_thread_of(process, blocked, |thread| thread.sync_with_session());
        }
        result
    });
    result.unwrap_or(Err(Error::NoRoom)).unwrap_or_else(|error| error as c_int)
}

/// As `send_request`, but does not start the runtime.
pub fn send_notification(request: Request, argument: usize) {
    if hook_state::get_mode() != HookMode::Unstarted {
        send_request(request, argument);
    }
}
