//! Distinguishes signals sent to the process group from those sent to the launcher alone.
//!
//! `siginfo_t` is the same for both. So a helper stays in the group with every signal blocked: a
//! signal that is pending there too was sent to the group, and the program has it already.

use super::helper::Helper;
use super::signal_set::{SignalSet, get_sender};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use zerocopy::IntoBytes;

/// A signal number and the sender's pid, which is 0 for the kernel.
type Request = [u32; 2];

/// Discards every pending signal.
const RESET: Request = [0, 0];
/// The helper can be stopped by a `SIGSTOP` to the group while the launcher is continued.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct GroupMonitor(Helper);

impl GroupMonitor {
    /// # Safety
    /// The calling process must have only one thread.
    pub unsafe fn start() -> io::Result<Self> {
        // SAFETY: guaranteed by the caller.
        let helper = unsafe { Helper::fork(serve_requests) }?;
        helper.socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
        Ok(Self(helper))
    }

    /// Returns an async-signal-safe function that the program calls between `fork` and `exec`,
    /// since it has not received the group's earlier signals.
    pub fn create_reset(&self) -> io::Result<impl Fn() + Send + Sync + 'static> {
        let socket = self.0.socket.try_clone()?;
        Ok(move || _ = send_request(&socket, RESET))
    }

    /// Whether the group received this signal too. Call it once for each dequeued signal.
    pub fn take_signal(&self, info: &libc::siginfo_t) -> bool {
        send_request(&self.0.socket, [info.si_signo as u32, get_sender(info).unwrap_or(0)])
    }
}

/// Returns `false` once the helper has failed, so that signals are duplicated rather than lost.
fn send_request(mut socket: &UnixStream, request: Request) -> bool {
    let mut reply = [0];
    if socket.write_all(request.as_bytes()).and_then(|()| socket.read_exact(&mut reply)).is_err() {
        let _ = socket.shutdown(Shutdown::Both);
    }
    reply == [1]
}

fn serve_requests(mut socket: &UnixStream) {
    let all_signals = SignalSet::all_except(&[]);
    all_signals.apply_to_mask(libc::SIG_BLOCK);
    rename_process();
    let mut request = RESET;
    while socket.read_exact(request.as_mut_bytes()).is_ok() {
        // Linux signals a group from its newest member to its oldest, so the signal is here
        // before the launcher can ask for it.
        let was_pending = match request {
            RESET => {
                all_signals.discard_pending();
                false
            }
            [signal, sender] => {
                let set = SignalSet::from_signal(signal as i32);
                std::iter::from_fn(|| set.take_pending())
                    .any(|info| get_sender(&info).unwrap_or(0) == sender)
            }
        };
        let _ = socket.write_all(&[was_pending.into()]);
    }
}

/// `pkill callmon` must not select the helper, or its signal would be classified as sent to the group.
fn rename_process() {
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    let _ = rustix::thread::set_name(c"signal-monitor");
    let byte_count: usize = std::env::args_os().map(|argument| argument.len() + 1).sum();
    // SAFETY: glibc points it at `argv[0]`. The kernel stores the arguments contiguously in
    // writable memory, and this process does not read them again.
    unsafe { program_invocation_name.write_bytes(0, byte_count) };
}
