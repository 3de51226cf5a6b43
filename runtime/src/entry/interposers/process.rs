//! Observes the end of a process image, and the programs that it starts.

use super::{NextList, define_next, invoke_syscall};
use crate::control::requests::Request;
use crate::entry::requests::send_notification;
use crate::entry::stubs::export_observer;

unsafe extern "C" fn invoke_exit(status: usize) {
    for number in [libc::SYS_exit_group, libc::SYS_exit] {
        // SAFETY: no argument is a pointer.
        unsafe { invoke_syscall(number, status, 0, 0, 0, 0, 0) };
    }
}

define_next!(get_next_exit, "_exit", invoke_exit as *const () as usize);
export_observer!(_exit _Exit => observe_exit);

#[unsafe(link_section = "callmon_hooks")]
extern "C" fn observe_exit(_: &[usize; 6]) -> usize {
    send_notification(Request::ImmediateExit, 0);
    get_next_exit()
}

/// Only the shared library exports these, since a static program would lose libc's definitions.
macro_rules! observe_launches {
    ($($name:ident $symbol:literal: $path:expr, $environment:expr, $is_exec:literal;)*) => {
        $(#[cfg(not(feature = "std"))]
        mod $name {
            super::define_next!(get_next, $symbol, 0);

            #[unsafe(link_section = "callmon_hooks")]
            extern "C" fn observe(arguments: *const usize) -> usize {
                use super::Environment::*;
                // SAFETY: the stub passes the arguments of this function.
                unsafe { super::announce_launch(arguments, $path, $environment, $is_exec) };
                get_next()
            }

            super::export_observer!($name => observe);
        })*

        pub(super) const NEXT: NextList = &[get_next_exit, $(#[cfg(not(feature = "std"))] $name::get_next),*];
    };
}

// The index of the path among the arguments, the environment, and whether it is an `exec`.
observe_launches! {
    execve "execve": Some(0), At(2), true;
    execvpe "execvpe": Some(0), At(2), true;
    execv "execv": Some(0), Inherited, true;
    execvp "execvp": Some(0), Inherited, true;
    execl "execl": Some(0), Inherited, true;
    execlp "execlp": Some(0), Inherited, true;
    execle "execle": Some(0), AfterNull, true;
    fexecve "fexecve": None, At(2), true;
    posix_spawn "posix_spawn": Some(1), At(5), false;
    posix_spawnp "posix_spawnp": Some(1), At(5), false;
    system "system": None, Inherited, false;
    popen "popen": None, Inherited, false;
}

/// Where a function takes the child's environment from.
#[cfg(not(feature = "std"))]
enum Environment {
    Inherited,
    At(usize),
    /// It follows the null that ends the variadic arguments.
    AfterNull,
}

/// # Safety
/// `arguments` comes from `export_observer`, for a function that has those arguments.
#[cfg(not(feature = "std"))]
unsafe fn announce_launch(
    arguments: *const usize,
    path_index: Option<usize>,
    environment: Environment,
    is_exec: bool,
) {
    let get_argument = |index: usize| {
        // x86-64 has rax and the return address between the registers and the stack's arguments.
        let offset = if cfg!(target_arch = "x86_64") && index >= 6 { index + 2 } else { index };
        // SAFETY: the caller's guarantee.
        unsafe { *arguments.add(offset) }
    };
    let default_path = if is_exec { c"[descriptor]" } else { c"/bin/sh" };
    let child = crate::control::children::ChildProgram {
        path: path_index.map_or(default_path.as_ptr(), |index| get_argument(index) as *const _),
        environment: match environment {
            Environment::Inherited => callmon_sys::environment::get_environment(),
            Environment::At(index) => get_argument(index) as *const _,
            Environment::AfterNull => {
                get_argument(2 + (1..).take_while(|&index| get_argument(index) != 0).count())
                    as *const _
            }
        },
    };
    if !child.path.is_null() {
        send_notification(Request::InspectChild, &raw const child as usize);
    }
    if is_exec {
        send_notification(Request::Exec, 0);
    }
}
