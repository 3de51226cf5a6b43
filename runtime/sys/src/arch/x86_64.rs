//! x86-64.

use core::arch::x86_64::{__cpuid, _rdtsc};
use core::arch::{asm, naked_asm};
use libc::c_long;
use once_cell::race::OnceBool;

/// `AUDIT_ARCH_X86_64`, as a seccomp filter sees it.
pub const AUDIT_ARCH: u32 = 0xc000_003e;
/// From this version on, the kernel sends a CPU timer's signal only on return to user mode.
pub const DEFERRED_TIMER_SIGNALS_VERSION: Option<(u32, u32)> = Some((5, 10));
pub const RED_ZONE_BYTES: usize = 128;
/// From a signal handler's initial stack pointer to its `ucontext_t`.
pub const SIGNAL_CONTEXT_OFFSET: usize = 8;
pub const HAS_COUNTER_REGISTERS: bool = true;

pub(crate) const MMAP: c_long = libc::SYS_mmap;
/// The file system calls whose numbers differ by architecture.
pub(crate) const FILE_SYSCALLS: &[c_long] = {
    use libc::*;
    &[SYS_open, SYS_stat, SYS_lstat, SYS_newfstatat, SYS_fstatfs, SYS_ftruncate, SYS_sendfile]
};
pub(crate) const FSTAT_SYSCALLS: &[c_long] = &[libc::SYS_fstat];
pub(crate) const FCNTL_SYSCALLS: &[c_long] = &[libc::SYS_fcntl];
pub(crate) const GETEUID: c_long = libc::SYS_geteuid;
pub(crate) const RENAMEAT: c_long = libc::SYS_renameat;

#[inline(always)]
pub fn get_thread_pointer() -> usize {
    let thread;
    // SAFETY: the thread control block starts with its own address. Not `pure`, so that the load
    // stays behind the test of the hook state: before that there may be no block.
    unsafe { asm!("mov {}, fs:0", out(reg) thread, options(nomem, nostack, preserves_flags)) };
    thread
}

/// The offset of an initial-exec TLS symbol from the thread pointer.
#[macro_export]
macro_rules! tls_offset {
    ($symbol:literal) => {{
        let offset: usize;
        // SAFETY: loads a constant that the loader wrote.
        unsafe {
            core::arch::asm!(concat!("mov {}, [rip + ", $symbol, "@GOTTPOFF]"), out(reg) offset,
                options(pure, nomem, nostack, preserves_flags))
        };
        offset
    }};
}

/// Increments in one instruction, so that a signal handler's own increment cannot be lost.
///
/// # Safety
/// `counter` is valid and aligned.
#[inline(always)]
pub unsafe fn increment(counter: *mut u64) {
    // SAFETY: the caller's guarantee.
    unsafe { asm!("inc qword ptr [{}]", in(reg) counter, options(nostack)) };
}

#[inline(always)]
pub fn read_cycles() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { _rdtsc() }
}

/// Whether the counter keeps one rate through frequency changes and sleep states.
pub fn has_invariant_cycles() -> bool {
    const INVARIANT_TSC: u32 = 1 << 8;
    let mut source = [0; 16];
    // The kernel checks that the cores agree. Hypervisors often hide the flag from their guests.
    let source = crate::files::read_prefix(
        c"/sys/devices/system/clocksource/clocksource0/current_clocksource",
        &mut source,
    );
    source == Ok(b"tsc\n")
        || (__cpuid(0x8000_0000).eax >= 0x8000_0007
            && __cpuid(0x8000_0007).edx & INVARIANT_TSC != 0)
}

/// Reads a PMU counter.
///
/// # Safety
/// A mapped perf event page of this thread currently gives `index`.
#[inline]
pub(crate) unsafe fn read_counter(index: u32) -> Option<u64> {
    let (low, high): (u32, u32);
    // SAFETY: the caller's guarantee. The fence lets the program's instructions retire first.
    unsafe {
        asm!("lfence", "rdpmc", in("ecx") index, out("eax") low, out("edx") high,
            options(nostack, preserves_flags));
    }
    Some(u64::from(high) << 32 | u64::from(low))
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
        asm!("syscall", inlateout("rax") number as isize => result, in("rdi") a, in("rsi") b,
            in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// Valgrind's client request sequence, which does nothing on a real processor and returns 0.
#[inline(always)]
pub(crate) fn send_valgrind_request(request: &[usize; 6]) -> usize {
    let result;
    // SAFETY: the rotations add up to a multiple of 64, and the exchange changes nothing.
    unsafe {
        asm!("rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") request, inout("rdx") 0usize => result, options(nostack));
    }
    result
}

/// Runs `work(argument)` on another stack, and preserves all vector and floating-point registers.
///
/// # Safety
/// An unused stack ends at `top`.
#[inline(always)]
pub unsafe fn call_on_stack(top: *mut u8, work: unsafe extern "C" fn(*mut u8), argument: *mut u8) {
    // A hypervisor takes microseconds to answer `cpuid`.
    static HAS_XSAVE: OnceBool = OnceBool::new();
    let has_xsave = HAS_XSAVE.get_or_init(|| __cpuid(1).ecx >> 27 & 1 != 0);
    // SAFETY: the caller's guarantee.
    unsafe { switch_stack(argument, work, top, has_xsave) }
}

#[unsafe(naked)]
unsafe extern "C" fn switch_stack(
    argument: *mut u8,
    work: unsafe extern "C" fn(*mut u8),
    top: *mut u8,
    has_xsave: bool,
) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        // x87, SSE, AVX and AVX-512 take 2688 bytes. The header at 512 must be zero.
        "lea rsp, [rdx - 2752]",
        "and rsp, -64",
        "test cl, cl",
        "jz 2f",
        ".irp word, 0, 1, 2, 3, 4, 5, 6, 7",
        "mov qword ptr [rsp + 512 + 8 * \\word], 0",
        ".endr",
        "mov eax, 0xe7",
        "xor edx, edx",
        "xsave64 [rsp]",
        "call rsi",
        "mov eax, 0xe7",
        "xor edx, edx",
        "xrstor64 [rsp]",
        "jmp 3f",
        "2: fxsave64 [rsp]",
        "call rsi",
        "fxrstor64 [rsp]",
        "3: leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// The `sa_flags` bit and the `sa_restorer` with which a raw signal handler returns.
pub(crate) fn get_signal_restorer() -> (libc::c_ulong, usize) {
    const SA_RESTORER: libc::c_ulong = 0x0400_0000;
    // Debuggers and unwinders recognise these bytes, if no FDE covers the byte before them.
    #[unsafe(naked)]
    extern "C" fn return_from_signal() {
        naked_asm!("nop", "mov rax, 15", "syscall")
    }
    (SA_RESTORER, return_from_signal as *const () as usize + 1)
}

pub fn get_interrupted_sp(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RSP as usize] as usize
}

/// Adjusts the pointers inside a signal frame that was copied by `distance` bytes.
///
/// # Safety
/// `context` is the copy's, and the whole frame was copied.
pub unsafe fn relocate_signal_context(context: *mut libc::ucontext_t, distance: isize) {
    // SAFETY: the caller's guarantee.
    let state = unsafe { &mut (*context).uc_mcontext.fpregs };
    if !state.is_null() {
        *state = state.wrapping_byte_offset(distance);
    }
}

/// The code address that a return address or a function pointer represents.
#[inline(always)]
pub fn get_code_address(pointer: usize) -> usize {
    pointer
}
