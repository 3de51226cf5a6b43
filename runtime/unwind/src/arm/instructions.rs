//! Decodes the Arm and Thumb instructions that move the stack or the program counter.

use super::{PROGRAM_COUNTER, RETURN_ADDRESS, STACK_POINTER};
use crate::ModuleMap;

/// Bits of a list of registers.
pub const LINK: u16 = 1 << RETURN_ADDRESS;
pub const PC: u16 = 1 << PROGRAM_COUNTER;
/// ip, through which linkers' stubs jump. Those that use no register count as using it.
pub const STUB_REGISTER: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    None,
    Add {
        to: usize,
        from: usize,
        amount: i32,
    },
    Push(u16),
    Pop(u16),
    Call,
    Jump {
        target: usize,
        is_conditional: bool,
    },
    /// To an address in this register, or in memory that it points to.
    JumpThrough(usize),
    Trap,
}

/// One segment, read in one instruction set.
pub struct Code {
    bytes: &'static [u8],
    is_thumb: bool,
}

impl Code {
    pub fn find(module: &impl ModuleMap, pc: usize, is_thumb: bool) -> Option<Self> {
        Some(Self { bytes: module.find_loaded_segment(pc)?, is_thumb })
    }

    pub fn alignment(&self) -> usize {
        if self.is_thumb { 2 } else { 4 }
    }

    pub fn decode_at(&self, pc: usize) -> Option<(Effect, usize)> {
        let bytes = self.bytes.get(pc.checked_sub(self.bytes.as_ptr() as usize)?..)?;
        let code = u32::from_le_bytes(*bytes.first_chunk()?);
        // tbb and tbh are followed by their table, and its first case suffices.
        if self.is_thumb && code & 0xffe0_ffff == 0xf000_e8df {
            let mask = if code >> 20 & 1 == 0 { 0xff } else { 0xffff };
            let first = u16::from_le_bytes(*bytes[4..].first_chunk()?) & mask;
            return Some((build_jump(pc + 4, 2 * u32::from(first), 32, false), 4));
        }
        Some(decode(code, pc, self.is_thumb))
    }

    /// The address after the hook call, if `pc` is at `push {lr}` and a call. Any callee but
    /// `__gnu_mcount_nc` would need the stack aligned to 8.
    pub fn skip_hook_call(&self, pc: usize) -> Option<usize> {
        let (Effect::Push(LINK), push) = self.decode_at(pc)? else { return None };
        let (Effect::Call, call) = self.decode_at(pc + push)? else { return None };
        Some(pc + push + call)
    }
}

/// The effect and length of the instruction that starts with the four bytes `code`.
pub fn decode(code: u32, pc: usize, is_thumb: bool) -> (Effect, usize) {
    match (is_thumb, code as u16) {
        (false, _) => (decode_arm(Bits(code), pc), 4),
        (true, ..0xe800) => (decode_narrow_thumb(Bits(code & 0xffff), pc), 2),
        (true, _) => (decode_wide_thumb(Bits(code.rotate_left(16)), pc), 4),
    }
}

#[derive(Clone, Copy)]
struct Bits(u32);

impl Bits {
    fn matches(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn extract_field(self, lowest: u32, bits: u32) -> u32 {
        self.0 >> lowest & ((1 << bits) - 1)
    }

    fn extract_register(self, lowest: u32) -> usize {
        self.extract_field(lowest, 4) as usize
    }
}

fn build_add(to: usize, from: usize, amount: u32, is_subtraction: bool) -> Effect {
    let amount = if is_subtraction { amount.wrapping_neg() } else { amount } as i32;
    if to == PROGRAM_COUNTER { Effect::JumpThrough(from) } else { Effect::Add { to, from, amount } }
}

fn build_stack_adjustment(bytes: u32, is_down: bool) -> Effect {
    build_add(STACK_POINTER, STACK_POINTER, bytes, is_down)
}

/// `displacement` is a signed number of `bits` bits.
fn build_jump(from: usize, displacement: u32, bits: u32, is_conditional: bool) -> Effect {
    let displacement = (displacement << (32 - bits)) as i32 >> (32 - bits);
    Effect::Jump { target: from.wrapping_add_signed(displacement as isize), is_conditional }
}

/// The two instruction sets encode these alike, but for the condition.
fn decode_block_transfer(code: Bits) -> Effect {
    match code.extract_field(16, 12) {
        0x92d => Effect::Push(code.0 as u16),
        0x8bd => Effect::Pop(code.0 as u16),
        // vpush, vpop
        _ if code.matches(0x0fbf_0e00, 0x0d2d_0a00) => {
            build_stack_adjustment(4 * code.extract_field(0, 8), true)
        }
        _ if code.matches(0x0fbf_0e00, 0x0cbd_0a00) => {
            build_stack_adjustment(4 * code.extract_field(0, 8), false)
        }
        _ => Effect::None,
    }
}

fn decode_arm(code: Bits, pc: usize) -> Effect {
    const ALWAYS: u32 = 14;
    let (condition, to, from) =
        (code.extract_field(28, 4), code.extract_register(12), code.extract_register(16));
    let split_offset = code.extract_field(8, 4) << 4 | code.extract_field(0, 4);
    let constant = code.extract_field(0, 8).rotate_right(2 * code.extract_field(8, 4));
    match code.extract_field(20, 8) {
        0xa0..=0xbf if condition > ALWAYS => Effect::Call,
        _ if condition > ALWAYS => Effect::None,
        0xb0..=0xbf => Effect::Call,
        0xa0..=0xaf => build_jump(pc + 8, code.0 << 2, 26, condition != ALWAYS),
        // blx, bx
        0x12 if code.matches(0xf_fff0, 0xf_ff30) => Effect::Call,
        0x12 if code.matches(0xf_fff0, 0xf_ff10) => Effect::JumpThrough(code.extract_register(0)),
        // add, sub, mov
        0x28 | 0x29 => build_add(to, from, constant, false),
        0x24 | 0x25 => build_add(to, from, constant, true),
        0x1a if code.matches(0xff0, 0) => build_add(to, code.extract_register(0), 0, false),
        // str r, [sp, #-4]! and ldr r, [sp], #4
        0x52 if code.matches(0xf_0fff, 0xd_0004) => Effect::Push(1 << to),
        0x49 if code.matches(0xf_0fff, 0xd_0004) => Effect::Pop(1 << to),
        // The same with a larger offset, then strd r, [sp, #-n]! and ldrd r, [sp], #n
        kind @ (0x52 | 0x49) if from == STACK_POINTER && to < RETURN_ADDRESS => {
            build_stack_adjustment(code.extract_field(0, 12), kind == 0x52)
        }
        0x16 if code.matches(0xf_00f0, 0xd_00f0) => build_stack_adjustment(split_offset, true),
        0x0c if code.matches(0xf_00f0, 0xd_00d0) => build_stack_adjustment(split_offset, false),
        // ldr pc, [pc, #-4]
        0x51 if code.matches(0xf_ffff, 0xf_f004) => Effect::JumpThrough(STUB_REGISTER),
        0x7f if code.matches(0xf0, 0xf0) => Effect::Trap,
        // `add pc, pc, r` leads into the code that follows it, but `ldr pc` does not.
        // A `switch` that has a condition falls through to its default.
        0x59 | 0x5b | 0x79 if to == PROGRAM_COUNTER && condition == ALWAYS => {
            Effect::JumpThrough(from)
        }
        _ => decode_block_transfer(code),
    }
}

fn decode_narrow_thumb(code: Bits, pc: usize) -> Effect {
    let low = |lowest| code.extract_field(lowest, 3) as usize;
    let (byte, ninth_bit) = (code.extract_field(0, 8), code.extract_field(8, 1) as u16);
    let high = code.extract_field(7, 1) as usize * 8 + low(0);
    match code.extract_field(8, 8) {
        // adds and subs with a constant, and add r, sp, #n
        0x1c..=0x1f => {
            build_add(low(0), low(3), code.extract_field(6, 3), code.extract_field(9, 1) == 1)
        }
        0x30..=0x3f => build_add(low(8), low(8), byte, code.extract_field(11, 1) == 1),
        0xa8..=0xaf => build_add(low(8), STACK_POINTER, 4 * byte, false),
        0xb0 => build_stack_adjustment(4 * code.extract_field(0, 7), code.extract_field(7, 1) == 1),
        // mov, add pc, blx, bx
        0x46 => build_add(high, code.extract_register(3), 0, false),
        0x44 if high == PROGRAM_COUNTER => Effect::JumpThrough(PROGRAM_COUNTER),
        0x47 if code.extract_field(7, 1) == 1 => Effect::Call,
        0x47 if code.extract_register(3) == PROGRAM_COUNTER => Effect::JumpThrough(STUB_REGISTER),
        0x47 => Effect::JumpThrough(code.extract_register(3)),
        0xb4 | 0xb5 => Effect::Push(byte as u16 | (ninth_bit * LINK)),
        0xbc | 0xbd => Effect::Pop(byte as u16 | (ninth_bit * PC)),
        // cbz, cbnz
        0xb1 | 0xb3 | 0xb9 | 0xbb => build_jump(
            pc + 4,
            code.extract_field(9, 1) << 6 | code.extract_field(3, 5) << 1,
            8,
            true,
        ),
        0xd0..=0xdd => build_jump(pc + 4, byte << 1, 9, true),
        0xde => Effect::Trap,
        0xe0..=0xe7 => build_jump(pc + 4, code.0 << 1, 12, false),
        _ => Effect::None,
    }
}

/// The first halfword is the upper one.
fn decode_wide_thumb(code: Bits, pc: usize) -> Effect {
    let (to, from, loaded) =
        (code.extract_register(8), code.extract_register(16), code.extract_register(12));
    let twelve_bits =
        code.extract_field(26, 1) << 11 | code.extract_field(12, 3) << 8 | code.extract_field(0, 8);
    let is_sum = |mask, sum, difference| {
        (code.matches(mask, sum) || code.matches(mask, difference)) && to != PROGRAM_COUNTER
    };
    match code.0 {
        _ if code.matches(0xf800_8000, 0xf000_8000) => decode_wide_branch(code, pc),
        // add.w and sub.w, then addw and subw, then mov.w
        _ if is_sum(0xfbe0_8000, 0xf100_0000, 0xf1a0_0000) => {
            build_add(to, from, expand_constant(twelve_bits), code.extract_field(23, 1) == 1)
        }
        _ if is_sum(0xfbf0_8000, 0xf200_0000, 0xf2a0_0000) => {
            build_add(to, from, twelve_bits, code.extract_field(23, 1) == 1)
        }
        _ if code.matches(0xffff_f0f0, 0xea4f_0000) => {
            build_add(to, code.extract_register(0), 0, false)
        }
        // str r, [sp, #-4]! and ldr r, [sp], #4
        _ if code.matches(0xffff_0fff, 0xf84d_0d04) => Effect::Push(1 << loaded),
        _ if code.matches(0xffff_0fff, 0xf85d_0b04) => Effect::Pop(1 << loaded),
        // strd r, r, [sp, #-n]! and ldrd r, r, [sp], #8
        0xe96d_0000..=0xe96d_ffff => build_stack_adjustment(4 * code.extract_field(0, 8), true),
        _ if code.matches(0xffff_00ff, 0xe8fd_0002) => Effect::Pop(1 << loaded | 1 << to),
        // ldr pc
        _ if code.matches(0xff70_f000, 0xf850_f000) => Effect::JumpThrough(from),
        ..0xf000_0000 => decode_block_transfer(code),
        _ => Effect::None,
    }
}

fn decode_wide_branch(code: Bits, pc: usize) -> Effect {
    let (sign, first, second) =
        (code.extract_field(26, 1), code.extract_field(13, 1), code.extract_field(11, 1));
    let low = code.extract_field(0, 11) << 1;
    match (code.extract_field(14, 1), code.extract_field(12, 1)) {
        (1, _) => Effect::Call,
        (_, 1) => {
            let high = sign << 2 | (first ^ sign ^ 1) << 1 | (second ^ sign ^ 1);
            build_jump(pc + 4, high << 22 | code.extract_field(16, 10) << 12 | low, 25, false)
        }
        // Hints and barriers have the conditions that mean nothing.
        _ if code.extract_field(23, 3) == 7 => Effect::None,
        _ => {
            let high = sign << 2 | second << 1 | first;
            build_jump(pc + 4, high << 18 | code.extract_field(16, 6) << 12 | low, 21, true)
        }
    }
}

fn expand_constant(twelve_bits: u32) -> u32 {
    const REPEATS: [u32; 4] = [1, 0x0001_0001, 0x0100_0100, 0x0101_0101];
    match REPEATS.get(twelve_bits as usize >> 8) {
        Some(repeats) => (twelve_bits & 0xff) * repeats,
        None => (twelve_bits & 0x7f | 0x80).rotate_right(twelve_bits >> 7),
    }
}
