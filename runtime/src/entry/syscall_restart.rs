//! Undoes the one way in which a sample can cause `EINTR`.
//!
//! A tick in the kernel leaves its signal pending until the system call returns. If a stop signal
//! then wakes the call, the kernel would restart it, but fails it because a handler has to run.
//! The call's number is lost by then, so it is read from the instruction that loaded it.

use super::signal_actions;
use callmon_sys::memory;
use callmon_sys::signals::{self, MAX_SIGNAL, SAMPLE_SIGNAL};
use libc::c_long;

/// The calls that the kernel restarts only if no handler runs.
const RESTARTABLE: [c_long; 9] = {
    use libc::*;
    [
        SYS_poll,
        SYS_ppoll,
        SYS_select,
        SYS_pselect6,
        SYS_pause,
        SYS_rt_sigsuspend,
        SYS_nanosleep,
        SYS_clock_nanosleep,
        SYS_futex,
    ]
};

/// `code` ends with `syscall`. Returns the number that `mov eax, imm32` has loaded for it.
fn decode_syscall_number(code: [u8; 11]) -> Option<c_long> {
    match code {
        // The second form has `mov edi, [rsp + disp8]` in between.
        [.., 0xb8, low, high, 0, 0, 0x0f, 0x05]
        | [0xb8, low, high, 0, 0, 0x8b, 0x7c, 0x24, _, 0x0f, 0x05] => {
            Some(u16::from_le_bytes([low, high]).into())
        }
        _ => None,
    }
}

/// If so, the `EINTR` may be that handler's, and must reach the program.
fn has_asynchronous_handler() -> bool {
    let is_exempt =
        |signal| [libc::SIGSEGV, libc::SIGBUS, SAMPLE_SIGNAL - 1, SAMPLE_SIGNAL].contains(&signal);
    (1..=MAX_SIGNAL).filter(|&signal| !is_exempt(signal)).any(|signal| {
        let Ok(action) = signals::get_action(signal) else { return true };
        let handler = signal_actions::find_program_action(signal, action.handler)
            .map_or(action.handler, |it| it.0);
        handler > libc::SIG_IGN || action.has_flag(libc::SA_RESETHAND)
    })
}

pub fn restart_if_interrupted(context: &mut libc::ucontext_t) {
    let registers = &mut context.uc_mcontext.gregs;
    let [result, pc, saved_pc] =
        [libc::REG_RAX, libc::REG_RIP, libc::REG_RCX].map(|index| registers[index as usize]);
    let code = (pc as usize).wrapping_sub(11) as *const [u8; 11];
    // `syscall` saves the return address in rcx.
    if result != -i64::from(libc::EINTR) || saved_pc != pc || !memory::is_readable(code.addr()) {
        return;
    }
    // SAFETY: the first byte is readable, and the last has just been executed.
    let number =
        decode_syscall_number(unsafe { code.read() }).filter(|number| RESTARTABLE.contains(number));
    if let Some(number) = number.filter(|_| !has_asynchronous_handler()) {
        (registers[libc::REG_RAX as usize], registers[libc::REG_RIP as usize]) = (number, pc - 2);
    }
}
