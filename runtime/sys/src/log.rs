//! Warnings on the program's standard error.

use crate::files::{self, Metadata};
use crate::syscall::Capability;
use crate::text::TextBuffer;
use crate::{Errno, memory};
use core::fmt::{self, Display};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use once_cell::race::OnceRef;
use rustix::fd::BorrowedFd;

/// Identifies the file that was stderr at the start. A daemon may reuse the number for its data.
static STDERR_IDENTITY: AtomicU64 = AtomicU64::new(0);
static HAS_STORAGE_WARNING: AtomicBool = AtomicBool::new(false);
/// The same flag, in memory that forked children share.
static SHARED_STORAGE_WARNING: OnceRef<'static, AtomicBool> = OnceRef::new();

fn get_stderr() -> Option<(BorrowedFd<'static>, u64)> {
    Capability::StandardError.require().ok()?;
    // SAFETY: a closed descriptor only makes the calls fail.
    let file = unsafe { BorrowedFd::borrow_raw(libc::STDERR_FILENO) };
    Some((file, Metadata::from(rustix::fs::fstat(file).ok()?).identity))
}

pub fn record_stderr_identity() {
    STDERR_IDENTITY.store(get_stderr().map_or(0, |(_, identity)| identity), Relaxed);
}

pub fn print_warning(message: impl Display) {
    if let Some((file, identity)) = get_stderr()
        && identity == STDERR_IDENTITY.load(Relaxed)
    {
        let line = TextBuffer::from_display(format_args!("callmon: {message}\n"));
        let _ = files::write_all(file, line.as_bytes());
    }
}

/// One cause makes many writes fail, so a process and its forked children print only the first.
pub fn print_storage_warning(message: impl Display) {
    if !HAS_STORAGE_WARNING.swap(true, Relaxed)
        && SHARED_STORAGE_WARNING.get().is_none_or(|flag| !flag.swap(true, Relaxed))
    {
        print_warning(message);
    }
}

/// Call it before `fork`.
pub fn share_storage_warning() {
    let _ = SHARED_STORAGE_WARNING.get_or_try_init(|| {
        // SAFETY: the page is zeroed, and never unmapped.
        memory::map_anonymous(1, true).map(|page| unsafe { page.cast().as_ref() })
    });
}

/// Describes an error number. `strerror` may allocate and lock.
pub struct ErrorText(pub Errno);

impl Display for ErrorText {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self.0 {
            Errno::NOSPC => "the disk is full (ENOSPC)",
            Errno::DQUOT => "the disk quota is exceeded (EDQUOT)",
            Errno::FBIG => "the file size limit is reached (EFBIG)",
            Errno::ACCESS => "permission denied (EACCES)",
            Errno::PERM => "operation not permitted (EPERM)",
            Errno::ROFS => "read-only file system (EROFS)",
            Errno::NOENT => "no such file or directory (ENOENT)",
            Errno::LOOP => "it is a symbolic link (ELOOP)",
            Errno::NOTDIR => "not a directory (ENOTDIR)",
            Errno::EXIST => "file exists (EEXIST)",
            Errno::MFILE | Errno::NFILE => "too many open files",
            Errno::NOMEM => "out of memory (ENOMEM)",
            other => return write!(out, "errno {}", other.raw_os_error()),
        })
    }
}
