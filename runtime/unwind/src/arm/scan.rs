//! Finds a frame's layout by following its code to a return. Compilers leave the stack the same on
//! every path, so any path suffices, and conditions are never evaluated.

use super::RETURN_ADDRESS;
use super::instructions::{Code, Effect, LINK, PC, STUB_REGISTER};
use super::machine::Machine;
use arrayvec::ArrayVec;

const MAX_INSTRUCTIONS: usize = 4096;

#[derive(Clone, Copy)]
struct Path {
    pc: usize,
    machine: Machine,
    /// Whether lr still holds the return address.
    is_link_live: bool,
}

struct Search<'a> {
    code: &'a Code,
    /// What the function's table says, which holds at its calls.
    table: Option<&'a Machine>,
    pending_paths: ArrayVec<Path, 32>,
    /// The targets of branches so far, so that each loop is scanned once.
    visited: ArrayVec<usize, 256>,
    has_seen_prologue: bool,
}

enum Step {
    Continue,
    Found(Machine),
    DeadEnd,
}

pub fn scan_to_return(
    code: &Code,
    pc: usize,
    is_interrupted: bool,
    table: Option<&Machine>,
) -> Option<Machine> {
    let mut search = Search {
        code,
        table,
        pending_paths: ArrayVec::new(),
        visited: ArrayVec::new(),
        has_seen_prologue: false,
    };
    let mut path = Path { pc, machine: Machine::new(), is_link_live: is_interrupted };
    // Between `push {lr}` and the call of `__gnu_mcount_nc`, which pops it.
    if let Some(next) =
        code.skip_hook_call(pc.wrapping_sub(code.alignment())).filter(|_| is_interrupted)
    {
        path.pc = next;
        path.machine.adjust_stack(4);
    }
    for _ in 0..MAX_INSTRUCTIONS {
        match search.step(&mut path) {
            Step::Continue => {}
            Step::Found(machine) => return Some(machine),
            Step::DeadEnd => match search.pending_paths.pop() {
                Some(other) => path = other,
                None => break,
            },
        }
    }
    search.has_seen_prologue.then(Machine::new)
}

impl Search<'_> {
    fn is_new(&mut self, target: usize) -> bool {
        !self.visited.contains(&target) && self.visited.try_push(target).is_ok()
    }

    fn step(&mut self, path: &mut Path) -> Step {
        let Some((effect, length)) = self.code.decode_at(path.pc) else { return Step::DeadEnd };
        let Path { pc, machine, is_link_live } = path;
        if let Some(next) = self.code.skip_hook_call(*pc) {
            *pc = next;
            return Step::Continue;
        }
        *pc += length;
        let can_return = *is_link_live || machine.has_popped_link();
        match effect {
            Effect::None => {}
            Effect::Add { to, from, amount } => machine.add(to, from, amount),
            Effect::Push(registers) if registers & LINK != 0 => {
                // Otherwise it is the next function's, after a call that never returns.
                if !core::mem::take(is_link_live) {
                    return Step::DeadEnd;
                }
                self.has_seen_prologue = true;
                machine.push(registers);
            }
            Effect::Push(registers) => machine.push(registers),
            Effect::Pop(registers) => {
                machine.pop(registers);
                if registers & PC != 0 {
                    return Step::Found(*machine);
                }
            }
            Effect::Call if machine.has_popped_link() => return Step::DeadEnd,
            Effect::Call => match self.table {
                Some(table) if !machine.has_moved_stack() && !machine.has_set_frame_pointer() => {
                    return Step::Found(*table);
                }
                _ => *is_link_live = false,
            },
            Effect::Jump { .. } if machine.has_popped_link() => {
                return Step::Found(*machine);
            }
            Effect::Jump { target, is_conditional: false } if self.is_new(target) => *pc = target,
            Effect::Jump { target, is_conditional: true } => {
                if self.is_new(target) {
                    let _ = self.pending_paths.try_push(Path { pc: target, ..*path });
                }
            }

            Effect::JumpThrough(STUB_REGISTER | RETURN_ADDRESS) if can_return => {
                return Step::Found(*machine);
            }
            Effect::JumpThrough(_) if machine.has_popped_link() => return Step::Found(*machine),
            // A `switch`. Its table of small offsets reads as harmless code, and its cases follow.
            Effect::JumpThrough(_) => {}
            Effect::Jump { .. } | Effect::Trap => return Step::DeadEnd,
        }
        Step::Continue
    }
}
