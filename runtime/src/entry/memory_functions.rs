//! Hidden definitions of the functions that compiled code calls to copy and compare memory.
//!
//! libc's can be replaced: by a program's own, with hooks, or by a sanitizer's, which would report
//! the runtime's accesses as races. Volatile accesses keep the loops from becoming these very calls.

use core::ffi::c_int;

const WORD: usize = size_of::<usize>();

core::arch::global_asm!(
    ".macro define_hidden name, target",
    ".globl \\name\n .hidden \\name\n .type \\name, %function\n .set \\name, \\target",
    ".endm",
    "define_hidden memcpy, {0}\n define_hidden memmove, {0}\n define_hidden memset, {1}",
    "define_hidden memcmp, {2}\n define_hidden bcmp, {2}\n define_hidden strlen, {3}",
    sym move_bytes, sym fill_bytes, sym compare_bytes, sym measure_string,
);

/// # Safety
/// Both ranges hold `count` elements.
#[inline(always)]
unsafe fn move_elements<T>(target: *mut T, source: *const T, count: usize) {
    // SAFETY: the caller's guarantee.
    let copy =
        |index| unsafe { target.add(index).write_volatile(source.add(index).read_volatile()) };
    if target.cast_const() < source {
        (0..count).for_each(copy)
    } else {
        (0..count).rev().for_each(copy)
    }
}

unsafe extern "C" fn move_bytes(target: *mut u8, source: *const u8, count: usize) -> *mut u8 {
    // SAFETY: the contract of `memmove`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if count >= 256 && target.addr().wrapping_sub(source.addr()) >= count {
            core::arch::asm!("rep movsb", inout("rdi") target => _, inout("rsi") source => _,
                inout("rcx") count => _, options(nostack, preserves_flags));
            return target;
        }
        match (target.addr() | source.addr() | count).is_multiple_of(WORD) {
            true => move_elements::<usize>(target.cast(), source.cast(), count / WORD),
            false => move_elements(target, source, count),
        }
    }
    target
}

unsafe extern "C" fn fill_bytes(target: *mut u8, byte: c_int, count: usize) -> *mut u8 {
    let word_count = if target.addr().is_multiple_of(WORD) { count / WORD } else { 0 };
    let word = usize::from_ne_bytes([byte as u8; WORD]);
    // SAFETY: the contract of `memset`.
    unsafe {
        (0..word_count).for_each(|index| target.cast::<usize>().add(index).write_volatile(word));
        (word_count * WORD..count).for_each(|index| target.add(index).write_volatile(byte as u8));
    }
    target
}

unsafe extern "C" fn compare_bytes(first: *const u8, second: *const u8, count: usize) -> c_int {
    // SAFETY: the contract of `memcmp`.
    let read = |bytes: *const u8, index| c_int::from(unsafe { bytes.add(index).read_volatile() });
    (0..count)
        .map(|index| read(first, index) - read(second, index))
        .find(|&difference| difference != 0)
        .unwrap_or(0)
}

unsafe extern "C" fn measure_string(string: *const u8) -> usize {
    // SAFETY: the contract of `strlen`.
    (0..).take_while(|&index| unsafe { string.add(index).read_volatile() } != 0).count()
}
