//! Arm and Thumb branches.

use super::{Branch, BranchKind, Operand, Stub, extend_sign, read_words};

const LINK_REGISTER: u32 = 14;
const STACK_POINTER: u32 = 13;
const PROGRAM_COUNTER: u32 = 15;

fn offset_address(address: u64, offset: i64) -> Operand {
    Operand::Address(address.wrapping_add_signed(offset))
}

/// `bx register`, or `mov pc, register`.
fn classify_register_jump(register: u32) -> BranchKind {
    if register == LINK_REGISTER { BranchKind::Return } else { BranchKind::Jump(Operand::Register) }
}

/// `ldr pc, [base, ...]`. A `switch` loads relative to the program counter.
fn classify_load(base: u32) -> Option<BranchKind> {
    match base {
        STACK_POINTER => Some(BranchKind::Return),
        PROGRAM_COUNTER => None,
        _ => Some(BranchKind::Jump(Operand::Register)),
    }
}

fn decode_arm(address: u64, word: u32) -> Option<BranchKind> {
    let offset = 8 + extend_sign(word, 24) * 4;
    if word >> 28 == 0xf {
        let blx = offset_address(address, offset + i64::from(word >> 23 & 2));
        return (word >> 25 & 7 == 5).then_some(BranchKind::Call(blx));
    }
    match word >> 24 & 15 {
        0xa => Some(BranchKind::Jump(offset_address(address, offset))),
        0xb => Some(BranchKind::Call(offset_address(address, offset))),
        _ if matches!(word & 0x0fff_fff0, 0x012f_ff10 | 0x01a0_f000) => {
            Some(classify_register_jump(word & 15))
        }
        _ if word & 0x0fff_fff0 == 0x012f_ff30 => Some(BranchKind::Call(Operand::Register)),
        // ldm with pc
        _ if word & 0x0e10_8000 == 0x0810_8000 => Some(BranchKind::Return),
        _ if word & 0x0e50_f000 == 0x0410_f000 => classify_load(word >> 16 & 15),
        _ => None,
    }
}

pub fn decode_arm_branches(code: &[u8], address: u64) -> Vec<Branch> {
    let decode = |(address, word): (u64, u32)| {
        Some(Branch { address, end: address.wrapping_add(4), kind: decode_arm(address, word)? })
    };
    read_words(code, address).filter_map(decode).collect()
}

fn decode_narrow(address: u64, half: u32, previous: u32) -> Option<BranchKind> {
    let register = half >> 3 & 15;
    // A `switch` adds a table entry to the table's address and jumps there.
    let is_switch = previous >> 8 == 0x44 && (previous >> 4 & 8 | previous & 7) == register;
    let jump =
        |bit_count| BranchKind::Jump(offset_address(address, 4 + extend_sign(half, bit_count) * 2));
    match half >> 8 {
        0xd0..=0xdd => Some(jump(8)),
        0xe0..=0xe7 => Some(jump(11)),
        0x47 if half & 0x80 != 0 => Some(BranchKind::Call(Operand::Register)),
        0x47 if !is_switch => Some(classify_register_jump(register)),
        0xbd => Some(BranchKind::Return),
        _ => None,
    }
}

fn decode_wide(address: u64, first: u32, second: u32) -> Option<BranchKind> {
    if first >> 11 != 0x1e || second >> 15 == 0 {
        return match first {
            // ldm with pc
            0xe8bd if second >> 15 == 1 => Some(BranchKind::Return),
            _ if first & 0xff70 == 0xf850 && second >> 12 == PROGRAM_COUNTER => {
                classify_load(first & 15)
            }
            _ => None,
        };
    }
    let (sign, j1, j2, low) = (first >> 10 & 1, second >> 13 & 1, second >> 11 & 1, second & 0x7ff);
    let high = sign << 2 | (j1 ^ sign ^ 1) << 1 | j2 ^ sign ^ 1;
    let offset = 4 + extend_sign(high << 21 | (first & 0x3ff) << 11 | low, 24) * 2;
    match second & 0x5000 {
        0x5000 => Some(BranchKind::Call(offset_address(address, offset))),
        0x4000 => Some(BranchKind::Call(offset_address(address & !3, offset))),
        0x1000 => Some(BranchKind::Jump(offset_address(address, offset))),
        // Conditions 14 and 15 encode other instructions.
        _ if first >> 6 & 15 < 14 => {
            let field = sign << 19 | j2 << 18 | j1 << 17 | (first & 0x3f) << 11 | low;
            Some(BranchKind::Jump(offset_address(address, 4 + extend_sign(field, 20) * 2)))
        }
        _ => None,
    }
}

pub fn decode_thumb_branches(code: &[u8], mut address: u64) -> Vec<Branch> {
    let mut halves = code.as_chunks().0.iter().map(|&half| u32::from(u16::from_le_bytes(half)));
    let (mut branches, mut previous) = (Vec::new(), 0);
    while let Some(first) = halves.next() {
        let (kind, length) = if first >> 11 < 0x1d {
            (decode_narrow(address, first, previous), 2)
        } else {
            (halves.next().and_then(|second| decode_wide(address, first, second)), 4)
        };
        let end = address.wrapping_add(length);
        branches.extend(kind.map(|kind| Branch { address, end, kind }));
        (address, previous) = (end, first);
    }
    branches
}

/// An entry is `add ip, pc, #a`, any number of `add ip, ip, #b`, and `ldr pc, [ip, #c]!`.
/// Thumb callers enter it through a preceding `bx pc`.
pub fn decode_stubs(code: &[u8], address: u64) -> Vec<Stub> {
    let (mut stubs, mut partial, mut previous) = (Vec::new(), None::<Stub>, 0);
    for (address, word) in read_words(code, address) {
        let immediate = u64::from((word & 0xff).rotate_right(2 * (word >> 8 & 15)));
        let add = |stub: Stub, offset| Stub {
            slot: stub.slot.wrapping_add(offset) & 0xffff_ffff,
            ..stub
        };
        partial = match word >> 12 {
            0xe28fc => {
                let prefix_length = if previous & 0xffff == 0x4778 { 4 } else { 0 };
                let stub = Stub { address: address.wrapping_sub(prefix_length), slot: address };
                Some(add(stub, 8 + immediate))
            }
            0xe28cc => partial.map(|stub| add(stub, immediate)),
            0xe5bcf => {
                stubs.extend(partial.map(|stub| add(stub, u64::from(word & 0xfff))));
                None
            }
            _ => None,
        };
        previous = word;
    }
    stubs
}
