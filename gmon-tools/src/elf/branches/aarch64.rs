//! AArch64 branches.

use super::{Branch, BranchKind, Operand, Stub, extend_sign, read_words};

const BTI_C: u32 = 0xd503_245f;

fn extract_register(word: u32, shift: u32) -> u32 {
    word >> shift & 31
}

/// The address that `adrp` at `address` and the following `ldr` load from.
fn decode_slot(address: u64, adrp: u32, ldr: u32) -> Option<u64> {
    let is_pair = adrp & 0x9f00_0000 == 0x9000_0000
        && ldr & 0xffc0_0000 == 0xf940_0000
        && extract_register(adrp, 0) == extract_register(ldr, 5);
    let page_offset = extend_sign((adrp >> 5 & 0x7ffff) << 2 | adrp >> 29 & 3, 21) << 12;
    let page = (address & !0xfff).wrapping_add_signed(page_offset);
    is_pair.then(|| page + u64::from(ldr >> 10 & 0xfff) * 8)
}

pub fn decode_branches(code: &[u8], address: u64) -> Vec<Branch> {
    let mut previous = 0;
    let decode = |(address, word): (u64, u32)| {
        let previous = std::mem::replace(&mut previous, word);
        let relative = |field, bit_count| {
            Operand::Address(address.wrapping_add_signed(extend_sign(field, bit_count) * 4))
        };
        // A `switch` computes its destination with a 64-bit `add` of two registers.
        let is_switch =
            previous >> 24 == 0x8b && extract_register(previous, 0) == extract_register(word, 5);
        let kind = match word >> 24 {
            0x14..=0x17 => BranchKind::Jump(relative(word, 26)),
            0x94..=0x97 => BranchKind::Call(relative(word, 26)),
            // b.cond, cbz and cbnz
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => BranchKind::Jump(relative(word >> 5, 19)),
            // tbz and tbnz
            0x36 | 0x37 | 0xb6 | 0xb7 => BranchKind::Jump(relative(word >> 5, 14)),
            // br, blr and ret, with or without pointer authentication
            0xd6 | 0xd7 => match word >> 21 & 7 {
                0 if !is_switch => BranchKind::Jump(Operand::Register),
                1 => BranchKind::Call(Operand::Register),
                2 => BranchKind::Return,
                _ => return None,
            },
            _ => return None,
        };
        Some(Branch { address, end: address.wrapping_add(4), kind })
    };
    read_words(code, address).filter_map(decode).collect()
}

pub fn decode_stubs(code: &[u8], address: u64) -> Vec<Stub> {
    let words: Vec<_> = read_words(code, address).collect();
    let decode = |index: usize| {
        let ((address, adrp), (_, ldr)) = (words[index], *words.get(index + 1)?);
        let landing_pad = words[..index].last().filter(|(_, word)| *word == BTI_C);
        let slot = decode_slot(address, adrp, ldr)?;
        Some(Stub { address: landing_pad.map_or(address, |pad| pad.0), slot })
    };
    (0..words.len()).filter_map(decode).collect()
}
