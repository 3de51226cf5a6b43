//! Symbolic execution of an epilogue: each register is some register's initial value plus an offset.

use super::Rule;
use super::instructions::{LINK, PC};
use super::{PROGRAM_COUNTER, REGISTERS, RETURN_ADDRESS, STACK_POINTER, UNWOUND};
use crate::UNCHANGED;

#[derive(Clone, Copy, PartialEq)]
struct Value {
    base: u8,
    offset: i32,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Machine {
    values: [Value; REGISTERS],
    /// Where each of `UNWOUND` was popped from.
    slots: [Option<Value>; UNWOUND.len()],
    /// Registers that were pushed only symbolically, and so still hold their values.
    pushed: u16,
    pub popped_with_link: u16,
}

impl Machine {
    pub fn new() -> Self {
        let values = core::array::from_fn(|number| Value { base: number as u8, offset: 0 });
        Self { values, slots: [None; _], pushed: 0, popped_with_link: 0 }
    }

    pub fn add(&mut self, to: usize, from: usize, amount: i32) {
        let Value { base, offset } = self.values[from];
        self.values[to] = Value { base, offset: offset.wrapping_add(amount) };
    }

    pub fn adjust_stack(&mut self, bytes: i32) {
        self.add(STACK_POINTER, STACK_POINTER, bytes);
    }

    pub fn push(&mut self, registers: u16) {
        self.pushed |= registers;
        self.adjust_stack(-4 * registers.count_ones() as i32);
    }

    /// A pop into the program counter takes what was pushed from the link register.
    pub fn pop(&mut self, registers: u16) {
        if registers & (LINK | PC) != 0 {
            self.popped_with_link = registers & !PC | LINK;
        }
        for number in (0..REGISTERS).filter(|number| registers >> number & 1 == 1) {
            let number = if number == PROGRAM_COUNTER { RETURN_ADDRESS } else { number };
            let index = UNWOUND.iter().position(|&unwound| unwound == number);
            if let Some(index) = index.filter(|_| self.pushed >> number & 1 == 0) {
                self.slots[index] = Some(self.values[STACK_POINTER]);
            }
            self.adjust_stack(4);
        }
    }

    pub fn has_popped_link(&self) -> bool {
        self.popped_with_link != 0
    }

    pub fn has_moved_stack(&self) -> bool {
        self.values[STACK_POINTER] != Self::new().values[STACK_POINTER]
    }

    /// Whether a frame pointer has been set from the stack pointer, as a prologue does.
    pub fn has_set_frame_pointer(&self) -> bool {
        UNWOUND[1..].iter().any(|&number| usize::from(self.values[number].base) == STACK_POINTER)
    }

    /// `None` if the frame is found by more than one register.
    pub fn build_rule(&self) -> Option<Rule> {
        let Value { base, offset } = self.values[STACK_POINTER];
        let mut saved_at = [UNCHANGED; _];
        for (saved_at, slot) in saved_at.iter_mut().zip(self.slots) {
            if let Some(slot) = slot {
                *saved_at = (slot.base == base).then(|| slot.offset.wrapping_sub(offset))?;
            }
        }
        Some(Rule::new(base.into(), offset, saved_at))
    }
}
