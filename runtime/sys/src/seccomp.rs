//! Evaluates a seccomp filter before it is installed, to learn which capabilities it forbids.
//!
//! Most arguments are unknown in advance, so a branch on one is followed both ways.

use crate::arch;
use crate::syscall::Capability;
use libc::{c_long, sock_filter};

/// Bounds the paths that are followed for one system call. Past it, the call counts as forbidden.
const MAX_STEPS: u32 = 20_000;
const MAX_NESTED_BRANCHES: u32 = 128;

/// A filter program, or `None` for strict mode.
pub type Filter<'a> = Option<&'a [sock_filter]>;

/// Whether `filter` may punish a system call of `capability`. A harmless error does not count.
pub fn forbids(filter: Filter<'_>, capability: Capability) -> bool {
    // The runtime cannot continue after an error from these two.
    let may_fail = !matches!(capability, Capability::SignalMask | Capability::SignalReturn);
    !allows(filter, capability, may_fail)
}

/// Whether `filter` may punish a system call of `capability`, or make it fail.
pub fn denies(filter: Filter<'_>, capability: Capability) -> bool {
    !allows(filter, capability, false)
}

fn allows(filter: Filter<'_>, capability: Capability, may_fail: bool) -> bool {
    let Some(filter) = filter else { return capability == Capability::SignalReturn };
    capability.list_syscalls().all(|number| {
        let mut evaluator = Evaluator { filter, number, may_fail, remaining_steps: MAX_STEPS };
        evaluator.is_harmless(0, Registers::default(), 0)
    })
}

/// # Safety
/// `address` is 0 for strict mode, or that of a valid `sock_fprog` that outlives `'a`.
pub unsafe fn read_filter<'a>(address: usize) -> Filter<'a> {
    // SAFETY: the caller's guarantee.
    unsafe {
        let program = (address as *const libc::sock_fprog).as_ref()?;
        Some(core::slice::from_raw_parts(program.filter, program.len.into()))
    }
}

/// `None` is a value that depends on an unknown argument.
#[derive(Clone, Copy, Default)]
struct Registers {
    accumulator: Option<u32>,
    index: Option<u32>,
}

struct Evaluator<'a> {
    filter: &'a [sock_filter],
    number: c_long,
    may_fail: bool,
    remaining_steps: u32,
}

impl Evaluator<'_> {
    /// The word of `seccomp_data` at `offset`.
    fn load_word(&self, offset: u32) -> Option<u32> {
        const THIRD_ARGUMENT: u32 = 32;
        match offset {
            0 => Some(self.number as u32),
            4 => Some(arch::AUDIT_ARCH),
            // Filters often forbid only executable mappings.
            THIRD_ARGUMENT if self.number == arch::MMAP => {
                Some((libc::PROT_READ | libc::PROT_WRITE) as u32)
            }
            _ => None,
        }
    }

    fn is_harmless_action(&self, action: u32) -> bool {
        match action & libc::SECCOMP_RET_ACTION_FULL {
            libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG => true,
            // Error number 0 makes the call appear to succeed.
            libc::SECCOMP_RET_ERRNO => self.may_fail && action & libc::SECCOMP_RET_DATA != 0,
            _ => false,
        }
    }

    fn is_harmless(&mut self, mut pc: usize, mut registers: Registers, depth: u32) -> bool {
        use libc::*;
        while let Some(&sock_filter { code, jt, jf, k }) = self.filter.get(pc) {
            if self.remaining_steps == 0 || depth > MAX_NESTED_BRANCHES {
                return false;
            }
            (self.remaining_steps, pc) = (self.remaining_steps - 1, pc + 1);
            let code = u32::from(code);
            let operand = if code & BPF_X == 0 { Some(k) } else { registers.index };
            let operands = registers.accumulator.zip(operand);
            match (code & 0x07, code & 0xf0) {
                (BPF_LD, BPF_ABS) => registers.accumulator = self.load_word(k),
                (BPF_LD, mode) => registers.accumulator = (mode == BPF_IMM).then_some(k),
                (BPF_LDX, mode) => registers.index = (mode == BPF_IMM).then_some(k),
                (BPF_ST | BPF_STX, _) => {}
                (BPF_ALU, operation) => {
                    registers.accumulator = operands.and_then(|(a, b)| compute(operation, a, b))
                }
                (BPF_JMP, BPF_JA) => pc = pc.saturating_add(k as usize),
                (BPF_JMP, condition) => match operands.map(|(a, b)| compare(condition, a, b)) {
                    Some(is_taken) => pc += usize::from(if is_taken { jt } else { jf }),
                    None if self.is_harmless(pc + usize::from(jt), registers, depth + 1) => {
                        pc += usize::from(jf)
                    }
                    None => return false,
                },
                (BPF_RET, source) => {
                    let action = if source == 0 { Some(k) } else { registers.accumulator };
                    return action.is_some_and(|action| self.is_harmless_action(action));
                }
                // BPF_MISC: TAX, then TXA.
                (_, 0) => registers.index = registers.accumulator,
                _ => registers.accumulator = registers.index,
            }
        }
        false
    }
}

fn compute(operation: u32, a: u32, b: u32) -> Option<u32> {
    match operation {
        libc::BPF_ADD => Some(a.wrapping_add(b)),
        libc::BPF_SUB => Some(a.wrapping_sub(b)),
        libc::BPF_AND => Some(a & b),
        libc::BPF_OR => Some(a | b),
        libc::BPF_LSH => a.checked_shl(b),
        libc::BPF_RSH => a.checked_shr(b),
        _ => None,
    }
}

fn compare(condition: u32, a: u32, b: u32) -> bool {
    match condition {
        libc::BPF_JEQ => a == b,
        libc::BPF_JGT => a > b,
        libc::BPF_JGE => a >= b,
        _ => a & b != 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use libc::*;

    fn encode(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
        sock_filter { code: code as u16, jt, jf, k }
    }

    /// Applies `action` to `number`, if the word at `argument_offset` has bit 2 set or is not tested.
    fn build_deny_list(number: c_long, argument_offset: u32, action: u32) -> Vec<sock_filter> {
        let test = if argument_offset == 0 { u32::MAX } else { 4 };
        vec![
            encode(BPF_LD | BPF_ABS, 0, 0, 0),
            encode(BPF_JMP | BPF_JEQ, number as u32, 0, 3),
            encode(BPF_LD | BPF_ABS, argument_offset, 0, 0),
            encode(BPF_JMP | BPF_JSET, test, 0, 1),
            encode(BPF_RET, action, 0, 0),
            encode(BPF_RET, SECCOMP_RET_ALLOW, 0, 0),
        ]
    }

    fn list_forbidden(filter: &[sock_filter]) -> Vec<Capability> {
        Capability::ALL
            .into_iter()
            .filter(|&capability| forbids(Some(filter), capability))
            .collect()
    }

    #[test]
    fn a_fatal_action_forbids_only_the_groups_of_its_system_call() {
        for action in [SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_TRAP, SECCOMP_RET_ERRNO] {
            assert_eq!(list_forbidden(&build_deny_list(SYS_futex, 0, action)), [Capability::Futex]);
        }
    }

    #[test]
    fn an_error_is_harmless_except_for_signals() {
        let deny = |number| list_forbidden(&build_deny_list(number, 0, SECCOMP_RET_ERRNO | 1));
        assert_eq!(deny(SYS_futex), []);
        let filter = build_deny_list(SYS_futex, 0, SECCOMP_RET_ERRNO | 1);
        assert!(denies(Some(&filter), Capability::Futex));
        assert_eq!(deny(SYS_rt_sigreturn), [Capability::SignalReturn]);
    }

    #[test]
    fn a_branch_on_an_unknown_argument_is_followed_both_ways() {
        let deny = |number| list_forbidden(&build_deny_list(number, 32, SECCOMP_RET_KILL_PROCESS));
        assert_eq!(deny(SYS_madvise), [Capability::Advice]);
        assert_eq!(deny(arch::MMAP), [], "PROT_EXEC is not requested");
    }

    #[test]
    fn a_filter_without_a_return_forbids_every_system_call() {
        let forbidden = list_forbidden(&[encode(BPF_JMP | BPF_JA, u32::MAX, 0, 0)]);
        assert_eq!(forbidden.len(), Capability::ALL.len() - 1);
    }
}
