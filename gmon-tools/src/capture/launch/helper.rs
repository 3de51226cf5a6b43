//! Child processes of the launcher that run concurrently with the profiled program.

use super::descriptors;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use std::io;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A forked process, which is killed when this is dropped or the launcher dies.
pub struct Helper {
    /// `None` once it has been reaped.
    pid: Option<Pid>,
    pub socket: UnixStream,
}

impl Helper {
    /// Runs `task` in a new process, with the other end of `socket`.
    ///
    /// # Safety
    /// The calling process must have only one thread.
    pub unsafe fn fork(task: impl FnOnce(&UnixStream)) -> io::Result<Self> {
        let (socket, helper_socket) = UnixStream::pair()?;
        let launcher = process::getpid();
        // SAFETY: no other thread can hold a lock that the child needs.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
                let succeeded = process::getppid() == Some(launcher)
                    && catch_unwind(AssertUnwindSafe(|| {
                        descriptors::release_inherited_pipes();
                        task(&helper_socket);
                    }))
                    .is_ok();
                // SAFETY: the launcher's destructors and exit handlers must not run in its copy.
                unsafe { libc::_exit((!succeeded).into()) }
            }
            pid => Ok(Self { pid: Pid::from_raw(pid), socket }),
        }
    }

    pub fn wait(&mut self) -> Option<WaitStatus> {
        Some(process::waitpid(Some(self.pid.take()?), WaitOptions::empty()).ok()??.1)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            let _ = process::kill_process(pid, Signal::KILL);
            self.wait();
        }
    }
}
