//! x86-64 branches.

use super::{Branch, BranchKind, Operand, Stub};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

fn decode_operand(instruction: &Instruction) -> Operand {
    match instruction.op0_kind() {
        OpKind::NearBranch64 => Operand::Address(instruction.near_branch64()),
        OpKind::Memory if instruction.is_ip_rel_memory_operand() => {
            Operand::Slot(instruction.ip_rel_memory_address())
        }
        _ => Operand::Register,
    }
}

pub fn decode_branches(code: &[u8], address: u64) -> Vec<Branch> {
    let mut branches = Vec::new();
    // A position-independent `switch` adds a table entry to the table's address and jumps there.
    let mut sum_register = None;
    for instruction in Decoder::with_ip(64, code, address, DecoderOptions::NONE) {
        let register = (instruction.op0_kind() == OpKind::Register)
            .then(|| instruction.op0_register())
            .filter(|&register| register != Register::None);
        let is_switch = register.is_some() && register == sum_register;
        let kind = match instruction.mnemonic() {
            Mnemonic::Call => BranchKind::Call(decode_operand(&instruction)),
            Mnemonic::Ret => BranchKind::Return,
            // With control-flow protection, only a `switch` has the `notrack` prefix.
            Mnemonic::Jmp if is_switch || instruction.segment_prefix() == Register::DS => continue,
            Mnemonic::Jmp => BranchKind::Jump(decode_operand(&instruction)),
            _ if instruction.op0_kind() == OpKind::NearBranch64 => {
                BranchKind::Jump(decode_operand(&instruction))
            }
            Mnemonic::Add if instruction.op1_kind() == OpKind::Register => {
                sum_register = register;
                continue;
            }
            _ => {
                sum_register = sum_register.filter(|_| !is_switch);
                continue;
            }
        };
        sum_register = None;
        branches.push(Branch { address: instruction.ip(), end: instruction.next_ip(), kind });
    }
    branches
}

pub fn decode_stubs(code: &[u8], address: u64) -> Vec<Stub> {
    let mut stubs = Vec::new();
    let mut start = address;
    for instruction in Decoder::with_ip(64, code, address, DecoderOptions::NONE) {
        match (instruction.mnemonic(), decode_operand(&instruction)) {
            // mold loads the relocation index before the jump.
            (Mnemonic::Endbr64 | Mnemonic::Mov, _) => continue,
            (Mnemonic::Jmp, Operand::Slot(slot)) => stubs.push(Stub { address: start, slot }),
            _ => {}
        }
        start = instruction.next_ip();
    }
    stubs
}
