//! The branch instructions of x86-64, AArch64, Arm and Thumb code.

mod aarch64;
mod arm;
mod x86_64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    X86_64,
    Aarch64,
    Arm,
    Thumb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Address(u64),
    /// The pointer that is stored at this address.
    Slot(u64),
    Register,
}

/// Jumps through a `switch` table are omitted where their instruction pattern identifies them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchKind {
    Call(Operand),
    Jump(Operand),
    Return,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub address: u64,
    /// The address of the next instruction.
    pub end: u64,
    pub kind: BranchKind,
}

/// A PLT entry, and the GOT slot through which it jumps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stub {
    pub address: u64,
    pub slot: u64,
}

impl InstructionSet {
    /// `code` starts with an instruction, at `address`.
    pub fn decode_branches(self, code: &[u8], address: u64) -> Vec<Branch> {
        match self {
            Self::X86_64 => x86_64::decode_branches(code, address),
            Self::Aarch64 => aarch64::decode_branches(code, address),
            Self::Arm => arm::decode_arm_branches(code, address),
            Self::Thumb => arm::decode_thumb_branches(code, address),
        }
    }

    /// `code` is a PLT section, at `address`.
    pub fn decode_stubs(self, code: &[u8], address: u64) -> Vec<Stub> {
        match self {
            Self::X86_64 => x86_64::decode_stubs(code, address),
            Self::Aarch64 => aarch64::decode_stubs(code, address),
            Self::Arm | Self::Thumb => arm::decode_stubs(code, address),
        }
    }
}

/// Each 32-bit instruction, with its address.
fn read_words(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u32)> {
    let words = code.as_chunks().0.iter().enumerate();
    words.map(move |(index, &word)| {
        (address.wrapping_add(4 * index as u64), u32::from_le_bytes(word))
    })
}

/// Sign-extends the low `bit_count` bits of `value`.
fn extend_sign(value: u32, bit_count: u32) -> i64 {
    i64::from((value << (32 - bit_count)) as i32 >> (32 - bit_count))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn arbitrary_bytes_decode_without_panic(code: Vec<u8>, address: u64) {
            use InstructionSet::*;
            for set in [X86_64, Aarch64, Arm, Thumb] {
                for branch in set.decode_branches(&code, address) {
                    prop_assert!(branch.end.wrapping_sub(address) <= code.len() as u64);
                }
                set.decode_stubs(&code, address);
            }
        }
    }
}
