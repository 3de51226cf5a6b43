//! The AArch64 entry points.
//!
//! Every compiler calls its hooks as ordinary C functions, so nothing needs saving. Each stub
//! starts with `bti c` (`hint 34`), and jumps on through x16, as branch protection demands.

use crate::entry::dispatch;
use crate::state::hook_context::HookKind;
use core::arch::naked_asm;

macro_rules! entry_hook {
    ($($name:ident)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        #[unsafe(link_section = "callmon_hooks")]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "hint 34",
                "mov x2, x30",
                ".cfi_register x30, x2",
                // gcc passes the caller in x0, but clang 14 does not. The frame record has it
                // under both, perhaps signed, and `xpaclri` (`hint 7`) works on x30 alone.
                "ldr x30, [x29, 8]",
                "hint 7",
                "mov x1, x30",
                "mov x30, x2",
                ".cfi_restore x30",
                "mov x3, sp",
                "mov x4, x29",
                "mov w5, {kind}",
                "b {target}",
                ".cfi_endproc",
                kind = const HookKind::Mcount as u32,
                target = sym dispatch::enter_with_saved_registers,
            )
        }
    )*};
}

entry_hook!(mcount _mcount callmon_hook_mcount);

/// Exports C functions of up to two arguments that jump to `$target(first, second, hook_return_address, sp, fp)`:
/// the return address, and the stack and frame pointers that the caller will then have.
macro_rules! export_with_caller {
    ($($name:ident)* => $target:path) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        #[unsafe(link_section = "callmon_hooks")]
        pub unsafe extern "C" fn $name(first: usize, second: usize) {
            core::arch::naked_asm!(
                ".cfi_startproc", "hint 34", "mov x2, x30", "mov x3, sp", "mov x4, x29", "b {}", ".cfi_endproc",
                sym $target,
            )
        }
    )*};
}
pub(crate) use export_with_caller;

/// A new thread's routine. It leaves no frame, so stacks and unwinding are as without us.
#[unsafe(naked)]
pub extern "C" fn start_thread(launch: *mut libc::c_void) -> *mut libc::c_void {
    naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "stp x29, x30, [sp, -32]!",
        ".cfi_def_cfa_offset 32\n .cfi_offset x29, -32\n .cfi_offset x30, -24",
        "add x1, sp, 16",
        "bl {}",
        "ldp x16, x0, [sp, 16]",
        "ldp x29, x30, [sp], 32",
        ".cfi_def_cfa_offset 0\n .cfi_restore x29\n .cfi_restore x30",
        "br x16",
        ".cfi_endproc",
        sym crate::entry::interposers::threads::begin_thread,
    )
}

/// No compiler has `__fentry__` here.
pub const FENTRY_PROBE: Option<extern "C" fn()> = None;

/// No compiler has `__return__` here.
pub fn get_return_hooks() -> [usize; 2] {
    [0; 2]
}

/// The names by which compilers call the hooks that glibc also defines.
pub fn list_native_hooks()
-> impl Iterator<Item = (&'static core::ffi::CStr, unsafe extern "C" fn())> {
    [c"mcount", c"_mcount"].into_iter().map(|name| (name, callmon_hook_mcount as _))
}

/// Exports C functions that call `$observer(&arguments)`, and then jump to the address that it
/// returns. They leave no frame, and pass variadic arguments on.
macro_rules! export_observer {
    ($($name:ident)* => $observer:path) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        #[unsafe(link_section = "callmon_hooks")]
        pub unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc\n hint 34",
                "stp x29, x30, [sp, -80]!",
                ".cfi_def_cfa_offset 80\n .cfi_offset x29, -80\n .cfi_offset x30, -72",
                "stp x0, x1, [sp, 16]\n stp x2, x3, [sp, 32]\n stp x4, x5, [sp, 48]\n stp x6, x7, [sp, 64]",
                "add x0, sp, 16\n bl {}\n mov x16, x0",
                "ldp x0, x1, [sp, 16]\n ldp x2, x3, [sp, 32]\n ldp x4, x5, [sp, 48]\n ldp x6, x7, [sp, 64]",
                "ldp x29, x30, [sp], 80",
                ".cfi_def_cfa_offset 0\n .cfi_restore x29\n .cfi_restore x30",
                "br x16\n .cfi_endproc",
                sym $observer,
            )
        }
    )*};
}
pub(crate) use export_observer;

/// A signal handler that calls `route_signal`, moves to the frame's copy, and jumps to the handler.
#[unsafe(naked)]
#[unsafe(link_section = "callmon_hooks")]
pub unsafe extern "C" fn forward_signal(_: i32, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
    naked_asm!(
        ".cfi_startproc\n hint 34",
        "stp x29, x30, [sp, -48]!",
        ".cfi_def_cfa_offset 48\n .cfi_offset x29, -48\n .cfi_offset x30, -40",
        "stp x0, x1, [sp, 16]\n str x2, [sp, 32]",
        "add x3, sp, 48\n add x4, sp, 40\n bl {}\n mov x16, x0",
        "ldp x0, x1, [sp, 16]\n ldp x2, x9, [sp, 32]",
        "ldp x29, x30, [sp], 48",
        ".cfi_def_cfa_offset 0\n .cfi_restore x29\n .cfi_restore x30",
        "add x1, x1, x9\n add x2, x2, x9\n add x29, x29, x9\n add sp, sp, x9",
        "br x16\n .cfi_endproc",
        sym crate::entry::signal_actions::route_signal,
    )
}
