//! AArch64.

use core::arch::{asm, naked_asm};
use core::mem::offset_of;
use libc::c_long;

/// `AUDIT_ARCH_AARCH64`, as a seccomp filter sees it.
pub const AUDIT_ARCH: u32 = 0xc000_00b7;
/// From this version on, the kernel sends a CPU timer's signal only on return to user mode.
pub const DEFERRED_TIMER_SIGNALS_VERSION: Option<(u32, u32)> = Some((5, 16));
pub const RED_ZONE_BYTES: usize = 0;
/// From a signal handler's initial stack pointer to its `ucontext_t`.
pub const SIGNAL_CONTEXT_OFFSET: usize = size_of::<libc::siginfo_t>();
pub const HAS_COUNTER_REGISTERS: bool = true;

pub(crate) const MMAP: c_long = libc::SYS_mmap;
/// The file system calls whose numbers differ by architecture.
pub(crate) const FILE_SYSCALLS: &[c_long] = {
    const SYS_SENDFILE: c_long = 71;
    &[libc::SYS_newfstatat, libc::SYS_fstatfs, libc::SYS_ftruncate, SYS_SENDFILE]
};
pub(crate) const FSTAT_SYSCALLS: &[c_long] = &[libc::SYS_fstat];
pub(crate) const FCNTL_SYSCALLS: &[c_long] = &[libc::SYS_fcntl];
pub(crate) const GETEUID: c_long = libc::SYS_geteuid;
pub(crate) const RENAMEAT: c_long = libc::SYS_renameat;

#[inline(always)]
pub fn get_thread_pointer() -> usize {
    let thread;
    // SAFETY: reads a register. Not `pure`, so that it stays behind the test of the hook state.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) thread, options(nomem, nostack, preserves_flags)) };
    thread
}

/// The offset of an initial-exec TLS symbol from the thread pointer.
#[macro_export]
macro_rules! tls_offset {
    ($symbol:literal) => {{
        let offset: usize;
        // SAFETY: loads a constant that the loader wrote.
        unsafe {
            core::arch::asm!(concat!("adrp {0}, :gottprel:", $symbol),
                concat!("ldr {0}, [{0}, :gottprel_lo12:", $symbol, "]"),
                out(reg) offset, options(pure, nomem, nostack, preserves_flags))
        };
        offset
    }};
}

/// A signal between the load and the store makes the store fail. Rust's atomics would be a call
/// here, to choose between this and LSE.
///
/// # Safety
/// `counter` is valid and aligned.
#[inline(always)]
pub unsafe fn increment(counter: *mut u64) {
    // SAFETY: the caller's guarantee.
    unsafe {
        asm!("2: ldxr {value}, [{counter}]", "add {value}, {value}, 1",
            "stxr {failed:w}, {value}, [{counter}]", "cbnz {failed:w}, 2b",
            counter = in(reg) counter, value = out(reg) _, failed = out(reg) _,
            options(nostack, preserves_flags))
    };
}

/// The generic timer. The core's own cycle counter traps, and changes its rate.
#[inline(always)]
pub fn read_cycles() -> u64 {
    let count;
    // SAFETY: Linux lets programs read it, or emulates it on cores where it is faulty.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) count, options(nomem, nostack, preserves_flags)) };
    count
}

/// The architecture guarantees one rate, and one count for all cores.
pub fn has_invariant_cycles() -> bool {
    true
}

/// Reads a PMU counter.
///
/// # Safety
/// A mapped perf event page of this thread currently gives `index`.
#[inline]
pub(crate) unsafe fn read_counter(index: u32) -> Option<u64> {
    macro_rules! read {
        ($register:expr) => {{
            let value;
            // SAFETY: the caller's guarantee. The barrier lets the program's instructions retire.
            unsafe {
                asm!("isb", concat!("mrs {}, ", $register), out(reg) value,
                    options(nostack, preserves_flags));
            }
            Some(value)
        }};
    }
    // The register is part of the instruction, and user space may not select one by PMSELR.
    macro_rules! read_by_index {
        ($($n:literal)*) => {
            match index {
                $($n => read!(concat!("pmevcntr", $n, "_el0")),)*
                31 => read!("pmccntr_el0"),
                // PMICNTR_EL0, which older assemblers know only by number.
                32 => read!("s3_3_c9_c4_0"),
                _ => None,
            }
        };
    }
    read_by_index!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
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
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
            in("x3") d, in("x4") e, in("x5") f, options(nostack, preserves_flags));
    }
    result
}

/// Valgrind's client request sequence, which does nothing on a real processor and returns 0.
#[inline(always)]
pub(crate) fn send_valgrind_request(request: &[usize; 6]) -> usize {
    let result;
    // SAFETY: the rotations add up to a multiple of 64, and the `orr` changes nothing.
    unsafe {
        asm!("ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
            "orr x10, x10, x10", in("x4") request, inout("x3") 0usize => result, options(nostack));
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
        ".cfi_startproc",
        "stp x29, x30, [sp, -32]!",
        ".cfi_def_cfa_offset 32\n .cfi_offset x29, -32\n .cfi_offset x30, -24",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mrs x9, fpsr",
        "str x9, [x29, 16]",
        "and sp, x0, -16",
        "mov x0, x2",
        "blr x1",
        "ldr x9, [x29, 16]",
        "msr fpsr, x9",
        "mov sp, x29",
        "ldp x29, x30, [sp], 32",
        ".cfi_def_cfa sp, 0\n .cfi_restore x29\n .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// The `sa_flags` bit and the `sa_restorer` of a raw signal handler. The vDSO has the restorer.
pub(crate) fn get_signal_restorer() -> (libc::c_ulong, usize) {
    (0, 0)
}

pub fn get_interrupted_sp(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.sp as usize
}

/// Adjusts the pointers inside a signal frame that was copied by `distance` bytes.
///
/// # Safety
/// `context` is the copy's, and the whole frame was copied.
pub unsafe fn relocate_signal_context(context: *mut libc::ucontext_t, distance: isize) {
    const EXTRA_MAGIC: u32 = 0x4558_5401;
    const RECORDS_OFFSET: usize =
        (offset_of!(libc::ucontext_t, uc_mcontext.pstate) + 8).next_multiple_of(16);
    // SAFETY: the kernel writes a list of (magic, size) records there, which ends with zeros.
    // `extra_context` has the address of the rest of the frame after its header.
    unsafe {
        let mut record = context.byte_add(RECORDS_OFFSET).cast::<[u32; 2]>();
        while let [magic @ (1..), size] = record.read() {
            if magic == EXTRA_MAGIC {
                *record.add(1).cast::<isize>() += distance;
            }
            record = record.byte_add(size as usize);
        }
    }
}

/// The code address that a return address or a function pointer represents: without its PAC.
#[inline(always)]
pub fn get_code_address(mut pointer: usize) -> usize {
    // SAFETY: `xpaclri` is a hint, which cores without pointer authentication ignore.
    unsafe { asm!("hint 7", inout("x30") pointer, options(pure, nomem, nostack, preserves_flags)) };
    pointer
}
