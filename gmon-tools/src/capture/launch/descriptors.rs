//! Keeps the launcher's file descriptors from changing what the program and its peers observe.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileTypeExt;

/// Rust's start-up code opens /dev/null on closed standard streams, and children would inherit
/// it. Opened earlier and close-on-exec, these descriptors are closed again in every child.
#[used]
#[unsafe(link_section = ".init_array")]
static RESERVE_CLOSED_STREAMS: extern "C" fn() = {
    extern "C" fn reserve_closed_streams() {
        while let Some(file) = open_null().filter(|it| it.as_raw_fd() <= libc::STDERR_FILENO) {
            std::mem::forget(file);
        }
    }
    reserve_closed_streams
};

fn open_null() -> Option<File> {
    File::options().read(true).write(true).open("/dev/null").ok()
}

/// Drops this process's references to inherited pipes and sockets, except standard error, so that
/// a peer sees end-of-file or `EPIPE` as soon as the program closes its own.
pub fn release_inherited_pipes() {
    let (Some(null), Ok(entries)) = (open_null(), fs::read_dir("/proc/self/fd")) else { return };
    for entry in entries.flatten() {
        let Ok(descriptor) = entry.file_name().to_string_lossy().parse::<RawFd>() else { continue };
        let file_type = entry.path().metadata().map(|metadata| metadata.file_type());
        if descriptor == libc::STDERR_FILENO
            || !file_type.is_ok_and(|it| it.is_fifo() || it.is_socket())
        {
            continue;
        }
        // SAFETY: every descriptor that a Rust object owns is close-on-exec, and is skipped.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::dup2(null.as_raw_fd(), descriptor);
            }
        }
    }
}
