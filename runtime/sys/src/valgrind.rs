//! Client requests, so that Memcheck reports only the program's errors. Request numbers are
//! those of `valgrind.h`.

use crate::arch::send_valgrind_request;
use core::ops::Range;

#[inline]
pub fn is_running() -> bool {
    send_valgrind_request(&[0x1001, 0, 0, 0, 0, 0]) != 0
}

/// Valgrind would take a switch to an unregistered stack for one very large frame.
pub(crate) fn register_stack(stack: Range<usize>) {
    send_valgrind_request(&[0x1501, stack.start, stack.end, 0, 0, 0]);
}

/// Runs `work` without error reports: an unwinder reads stack words that may be uninitialised.
#[inline(always)]
pub fn suppress_errors(work: impl FnOnce()) {
    send_valgrind_request(&[0x1801, 1, 0, 0, 0, 0]);
    work();
    send_valgrind_request(&[0x1801, usize::MAX, 0, 0, 0, 0]);
}
