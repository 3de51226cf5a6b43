//! One thread's recent frame rules, and the verified bounds of its stack.

use super::{Registers, Rule, tables};
use crate::modules::Module;
use callmon_sys::vec::ArenaVec;
use core::ops::Range;

#[derive(Clone, Copy, zerocopy::FromZeros)]
struct Slot {
    /// Not an address, so that unloading a library invalidates no slot.
    location: u64,
    rule: Rule,
}

pub struct Rules {
    slots: ArenaVec<Slot>,
    /// The addresses that complete walks have crossed on one stack.
    pub(super) verified_stack: Range<usize>,
}

impl Rules {
    const SLOT_COUNT: usize = 2048;

    pub const fn new() -> Self {
        Self { slots: ArenaVec::new(), verified_stack: 0..0 }
    }

    /// Must be called before another thread uses this cache.
    pub fn reset_verified_stack(&mut self) {
        self.verified_stack = 0..0;
    }

    pub fn find(&mut self, module: &Module, registers: &Registers) -> Option<Rule> {
        if self.slots.is_empty() {
            self.slots = ArenaVec::zeroed(Self::SLOT_COUNT)?;
        }
        let location = module.get_location(registers.get_instruction_address()).0;
        let slot = &mut self.slots[callmon_sys::compute_hash(location) as usize % Self::SLOT_COUNT];
        if slot.location != location {
            *slot = Slot { location, rule: tables::find_rule(&module.object, registers)? };
        }
        Some(slot.rule)
    }
}
