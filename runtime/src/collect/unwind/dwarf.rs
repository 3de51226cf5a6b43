//! Binds the DWARF decoder to this architecture's registers.

use super::processor::{RETURN_ADDRESS, STACK_POINTER, UNWOUND_REGISTERS};
use super::{Memory, Registers, Rule};
use crate::modules::Object;
use callmon_unwind::dwarf::{Fde, RegisterState, Vendor};

/// An FDE starts exactly where its function does.
pub const MAX_BYTES_BEFORE_FUNCTION: usize = 0;

const VENDOR: Vendor =
    if cfg!(target_arch = "aarch64") { Vendor::AArch64 } else { Vendor::Default };

pub fn find_function_starts(object: &Object, pc: usize) -> impl Iterator<Item = usize> {
    Fde::find(object, pc, VENDOR).map(|fde| fde.get_function_start()).into_iter()
}

pub fn find_rule(object: &Object, registers: &Registers) -> Option<Rule> {
    let pc = registers.get_instruction_address();
    Some(Fde::find(object, pc, VENDOR)?.build_rule(pc, UNWOUND_REGISTERS))
}

pub fn apply_complex(
    object: &Object,
    registers: &Registers,
    memory: &mut Memory,
) -> Option<Registers> {
    let (pc, mut caller) = (registers.get_instruction_address(), *registers);
    let fde = Fde::find(object, pc, VENDOR)?;
    // The CFA expression of x86-64's PLT reads rip, which shares the return address's number.
    let pc_register = cfg!(target_arch = "x86_64").then_some((RETURN_ADDRESS, registers.pc));
    let state =
        RegisterState { values: &registers.values, stack_pointer: STACK_POINTER, pc_register };
    fde.apply_row(pc, &state, &mut caller.values, memory)?;
    Some(Registers { is_interrupted: fde.is_signal_frame(), ..caller.jump_to_return_address() })
}
