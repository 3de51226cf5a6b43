//! Writes to a loaded object's read-only pages.

use crate::modules::Object;
use callmon_sys::memory;
use core::ops::Range;

/// Calls `write` while `range` is writable. Execute permission is never dropped meanwhile.
/// Returns `None` if the system refuses.
pub fn with_write_access(object: &Object, range: Range<usize>, write: impl FnOnce()) -> Option<()> {
    let flags = object.find_segment(range.start)?.p_flags;
    let permissions = [
        (libc::PF_R, libc::PROT_READ),
        (libc::PF_W, libc::PROT_WRITE),
        (libc::PF_X, libc::PROT_EXEC),
    ];
    let protection =
        permissions.iter().filter(|(flag, _)| flags & flag != 0).map(|(_, bit)| bit).sum::<i32>();
    // SAFETY: the first call only adds a permission, and the second restores the segment's own.
    unsafe {
        memory::protect(range.clone(), protection | libc::PROT_WRITE).ok()?;
        write();
        memory::protect(range, protection).ok()
    }
}
