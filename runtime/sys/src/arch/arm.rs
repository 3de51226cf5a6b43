//! ARMv7 with hardware floating point. The runtime is Arm code; the program may be Thumb.

use core::arch::{asm, naked_asm};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use libc::c_long;

/// `AUDIT_ARCH_ARM`, as a seccomp filter sees it.
pub const AUDIT_ARCH: u32 = 0x4000_0028;
/// Before 7.3 the kernel sends a CPU timer's signal from the tick itself. Later ones are untested.
pub const DEFERRED_TIMER_SIGNALS_VERSION: Option<(u32, u32)> = None;
pub const RED_ZONE_BYTES: usize = 0;
/// From an `SA_SIGINFO` handler's initial stack pointer to its `ucontext_t`.
pub const SIGNAL_CONTEXT_OFFSET: usize = size_of::<libc::siginfo_t>();
pub const HAS_COUNTER_REGISTERS: bool = false;

pub(crate) const MMAP: c_long = libc::SYS_mmap2;
/// The file system calls whose numbers differ by architecture.
pub(crate) const FILE_SYSCALLS: &[c_long] = {
    use libc::*;
    &[SYS_open, SYS_fstatat64, SYS_fstatfs64, SYS_ftruncate64, SYS_sendfile64]
};
pub(crate) const FSTAT_SYSCALLS: &[c_long] = &[libc::SYS_fstat64, libc::SYS_statx];
pub(crate) const FCNTL_SYSCALLS: &[c_long] = &[libc::SYS_fcntl, libc::SYS_fcntl64];
pub(crate) const GETEUID: c_long = libc::SYS_geteuid32;
pub(crate) const RENAMEAT: c_long = libc::SYS_renameat;

#[inline(always)]
pub fn get_thread_pointer() -> usize {
    let thread;
    // SAFETY: reads a register. Not `pure`, so that it stays behind the test of the hook state.
    unsafe {
        asm!("mrc p15, 0, {}, c13, c0, 3", out(reg) thread, options(nomem, nostack, preserves_flags))
    };
    thread
}

/// The offset of an initial-exec TLS symbol from the thread pointer.
#[macro_export]
macro_rules! tls_offset {
    ($symbol:literal) => {{
        let offset: usize;
        // SAFETY: loads a constant that the loader wrote. The word is the distance to it.
        unsafe {
            core::arch::asm!("ldr {0}, 2f", "ldr {0}, [pc, {0}]", "b 3f",
                concat!("2: .word ", $symbol, "(gottpoff)"), "3:",
                out(reg) offset, options(pure, nomem, nostack, preserves_flags))
        };
        offset
    }};
}

/// An exclusive load and store, which restart if a signal comes between them.
///
/// # Safety
/// `counter` is valid and aligned.
#[inline(always)]
pub unsafe fn increment(counter: *mut u64) {
    // SAFETY: the caller's guarantee.
    unsafe { AtomicU64::from_ptr(counter) }.fetch_add(1, Relaxed);
}

/// Any counter may trap: the Cortex-A9 has no generic timer, and the kernel may disable user
/// access to another core's. `clock_gettime` uses it where it is enabled.
#[inline(always)]
pub fn read_cycles() -> u64 {
    0
}

pub fn has_invariant_cycles() -> bool {
    false
}

/// # Safety
/// None: PMU counters cannot be read from user space here.
pub(crate) unsafe fn read_counter(_index: u32) -> Option<u64> {
    None
}

/// Returns a negative error number on failure, and preserves `errno`.
///
/// # Safety
/// The arguments are valid for the system call.
#[inline(always)]
pub unsafe fn raw_syscall(number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: the caller's guarantee.
    unsafe {
        asm!("svc 0", in("r7") number, inlateout("r0") a => result, in("r1") b, in("r2") c,
            in("r3") d, in("r4") e, in("r5") f, options(nostack, preserves_flags));
    }
    result
}

/// Valgrind's client request sequence, which does nothing on a real processor and returns 0.
#[inline(always)]
pub(crate) fn send_valgrind_request(request: &[usize; 6]) -> usize {
    let result;
    // SAFETY: the rotations add up to a multiple of 32, and the `orr` changes nothing.
    unsafe {
        asm!("ror r12, r12, #3", "ror r12, r12, #13", "ror r12, r12, #29", "ror r12, r12, #19",
            "orr r10, r10, r10", in("r4") request, inout("r3") 0usize => result, options(nostack));
    }
    result
}

/// Runs `work(argument)` on another stack, and preserves the floating-point flags.
///
/// # Safety
/// An unused stack ends at `top`.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(
    top: *mut u8,
    work: unsafe extern "C" fn(*mut u8),
    argument: *mut u8,
) {
    naked_asm!(
        ".fnstart\n .fpu vfpv3-d16",
        "push {{r4, r11, lr}}\n .save {{r4, r11, lr}}",
        "mov r11, sp\n .setfp r11, sp",
        "vmrs r4, fpscr",
        "bic sp, r0, #7",
        "mov r0, r2",
        "blx r1",
        "vmsr fpscr, r4",
        "mov sp, r11",
        "pop {{r4, r11, pc}}",
        ".fnend",
    )
}

/// The `sa_flags` bit and the `sa_restorer` with which an `SA_SIGINFO` handler returns.
pub(crate) fn get_signal_restorer() -> (libc::c_ulong, usize) {
    const SA_RESTORER: libc::c_ulong = 0x0400_0000;
    // The unwind entry restores the registers from the signal frame, where they follow the
    // `siginfo_t` and 32 bytes of the `ucontext_t`. It must cover the preceding instruction too.
    #[unsafe(naked)]
    extern "C" fn return_from_signal() {
        naked_asm!(
            ".fnstart\n .save {{r0-r15}}\n .pad #160",
            "nop\n mov r7, #{}\n svc #0\n .fnend",
            const libc::SYS_rt_sigreturn,
        )
    }
    (SA_RESTORER, return_from_signal as *const () as usize + 4)
}

pub fn get_interrupted_sp(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.arm_sp as usize
}

/// # Safety
/// None: a signal frame has no pointers to itself here.
pub unsafe fn relocate_signal_context(_context: *mut libc::ucontext_t, _distance: isize) {}

/// The code address that a return address or a function pointer represents: without its Thumb bit.
#[inline(always)]
pub fn get_code_address(pointer: usize) -> usize {
    pointer & !1
}
