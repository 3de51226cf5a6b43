//! The ARMv7 entry points.
//!
//! Thumb code keeps its frame pointer in r7 and Arm code in r11, and one stack can hold both. So
//! what the stubs pass as `fp` is the address where they have saved the two.

use crate::entry::dispatch;
use crate::state::hook_context::HookKind;
use core::arch::naked_asm;

/// The function has pushed its own return address, which the hook pops into lr. Its arguments
/// are still in r0-r3 and d0-d7, and the stack may be aligned to only 4. Changes ip and the flags.
macro_rules! gnu_hook {
    ($($name:ident)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        #[unsafe(link_section = "callmon_hooks")]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".fnstart\n .fpu vfpv3-d16\n .pad #4",
                "push {{r0-r3, r7, r11, lr}}\n .save {{r0-r3, r7, r11, lr}}",
                "mov r11, sp\n .setfp r11, sp",
                "vpush {{d0-d7}}",
                "bic sp, sp, #7",
                "add r0, r11, #16",
                "mov r1, #{kind}",
                "push {{r0, r1}}",
                "ldr r1, [r11, #28]",
                "mov r2, lr",
                "add r3, r11, #32",
                "bl {target}",
                "sub sp, r11, #64",
                "vpop {{d0-d7}}",
                "pop {{r0-r3, r7, r11, ip, lr}}",
                "bx ip",
                ".fnend",
                kind = const HookKind::Mcount as u32,
                target = sym dispatch::enter_with_saved_registers,
            )
        }
    )*};
}

gnu_hook!(__gnu_mcount_nc callmon_hook_gnu_mcount_nc);

/// Exports C functions of up to two arguments that call `$target(first, second, hook_return_address, sp, fp)`:
/// the return address, and the stack and frame pointers that the caller will then have.
macro_rules! export_with_caller {
    ($($name:ident)* => $target:path) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        #[unsafe(link_section = "callmon_hooks")]
        pub unsafe extern "C" fn $name(first: usize, second: usize) {
            core::arch::naked_asm!(
                ".fnstart",
                "push {{r7, r11, lr}}\n .save {{r7, r11, lr}}",
                "mov r2, lr",
                "add r3, sp, #12",
                "mov ip, sp",
                "push {{ip}}\n .pad #4",
                "bl {}",
                "add sp, sp, #4",
                "pop {{r7, r11, pc}}",
                ".fnend",
                sym $target,
            )
        }
    )*};
}
pub(crate) use export_with_caller;

/// Without `-meabi gnu`, clang makes an ordinary call once it has built a frame record.
#[unsafe(link_section = "callmon_hooks")]
extern "C" fn enter_by_frame_record(_: usize, _: usize, hook: usize, sp: usize, fp: usize) {
    // SAFETY: `fp` is as described above, and the return address is a record's second word.
    let site = unsafe {
        let [thumb_record, arm_record] = *(fp as *const [*const usize; 2]);
        *if hook & 1 == 1 { thumb_record } else { arm_record }.add(1)
    };
    dispatch::enter_with_saved_registers(0, site, hook, sp, fp, HookKind::Mcount);
}

export_with_caller!(mcount => enter_by_frame_record);

/// A new thread's routine. It leaves no frame, so stacks and unwinding are as without us.
#[unsafe(naked)]
pub extern "C" fn start_thread(launch: *mut libc::c_void) -> *mut libc::c_void {
    naked_asm!(
        ".fnstart",
        "push {{r1, r2, r4, lr}}\n .save {{r1, r2, r4, lr}}",
        "mov r1, sp",
        "bl {}",
        "ldr r0, [sp, #4]",
        "pop {{r1, r2, r4, lr}}",
        "bx r1",
        ".fnend",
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
    [c"__gnu_mcount_nc"].into_iter().map(|name| (name, callmon_hook_gnu_mcount_nc as _))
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
                ".fnstart",
                "push {{r0-r3}}\n .pad #16",
                "push {{r4, lr}}\n .save {{r4, lr}}",
                "add r0, sp, #8\n bl {}\n mov ip, r0",
                "pop {{r4, lr}}\n pop {{r0-r3}}",
                "bx ip\n .fnend",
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
        ".fnstart",
        "push {{r0-r3, r4, lr}}\n .save {{r0-r3, r4, lr}}",
        "add r3, sp, #24\n add ip, sp, #12",
        "push {{ip, lr}}\n .pad #8",
        "bl {}\n mov ip, r0\n add sp, sp, #8",
        "pop {{r0-r3, r4, lr}}",
        "add r1, r1, r3\n add r2, r2, r3\n add sp, sp, r3",
        "bx ip\n .fnend",
        sym crate::entry::signal_actions::route_signal,
    )
}
