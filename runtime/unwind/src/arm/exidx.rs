//! `.ARM.exidx`, as the Exception Handling ABI for the Arm Architecture describes it.

use super::instructions::LINK;
use super::machine::Machine;
use super::{PROGRAM_COUNTER, STACK_POINTER};
use crate::{ModuleMap, get_segment_tail};
use zerocopy::FromBytes;

const PT_ARM_EXIDX: u32 = 0x7000_0001;
const CANNOT_UNWIND: u32 = 1;
const IS_COMPACT: u32 = 1 << 31;

/// Decodes a 31-bit self-relative offset to an address.
fn decode_prel31(word: &u32) -> usize {
    (word as *const u32 as usize).wrapping_add_signed(((*word << 1) as i32 >> 1) as isize)
}

/// The unwinding instructions of the function around `pc`.
fn read_unwind_instructions(
    module: &impl ModuleMap,
    pc: usize,
) -> Option<impl Iterator<Item = u8>> {
    let index = module.list_segments(PT_ARM_EXIDX).next()?;
    let index = get_segment_tail(module, index.start)?.get(..index.len())?;
    let index = <[[u32; 2]]>::ref_from_bytes(index).ok()?;
    let [_, entry] =
        &index[index.partition_point(|[start, _]| decode_prel31(start) <= pc).checked_sub(1)?];
    let words = match *entry {
        CANNOT_UNWIND => return None,
        _ if entry & IS_COMPACT != 0 => core::slice::from_ref(entry),
        _ => <[u32]>::ref_from_prefix(get_segment_tail(module, decode_prel31(entry))?).ok()?.0,
    };
    // The byte offset of the instructions, and the number of additional words.
    let (words, skipped, extra_words) = match words.first()?.to_be_bytes() {
        [0x80, ..] => (words, 1, 0),
        [0x81 | 0x82, extra_words, ..] => (words, 2, extra_words),
        [0x83..=0xff, ..] => return None,
        // After the address of a personality routine, in the layout that gcc's and LLVM's share.
        _ => (&words[1..], 1, words.get(1)?.to_be_bytes()[0]),
    };
    Some(words.get(..=extra_words.into())?.iter().flat_map(|word| word.to_be_bytes()).skip(skipped))
}

/// `None` if the function has no table, or is not to be unwound by it.
pub fn interpret_entry(module: &impl ModuleMap, pc: usize) -> Option<Machine> {
    let (mut bytes, mut machine) = (read_unwind_instructions(module, pc)?, Machine::new());
    while let Some(byte) = bytes.next() {
        let count = |mask: u8| i32::from(byte & mask) + 1;
        match byte {
            0x00..=0x3f => machine.adjust_stack(4 * count(0x3f)),
            0x40..=0x7f => machine.adjust_stack(-4 * count(0x3f)),
            0x80..=0x8f => {
                let registers = u16::from_be_bytes([byte, bytes.next()?]) << 4;
                (registers != 0 && registers >> STACK_POINTER & 1 == 0)
                    .then(|| machine.pop(registers))?
            }
            0x90..=0x9f if ![STACK_POINTER, PROGRAM_COUNTER].contains(&usize::from(byte & 15)) => {
                machine.add(STACK_POINTER, usize::from(byte & 15), 0)
            }
            0xa0..=0xaf => {
                machine.pop(((1 << count(7)) - 1) << 4 | if byte & 8 == 0 { 0 } else { LINK })
            }
            0xb0 => break,
            0xb1 => machine.pop(bytes.next()?.into()),
            0xb2 => machine.adjust_stack(0x204 + 4 * read_uleb128(&mut bytes)?),
            // Floating-point registers. The older way of saving them takes a word more.
            0xb3 => machine.adjust_stack(8 * i32::from(bytes.next()? & 15) + 12),
            0xb8..=0xbf => machine.adjust_stack(8 * count(7) + 4),
            0xc8 | 0xc9 => machine.adjust_stack(8 * i32::from(bytes.next()? & 15) + 8),
            0xd0..=0xd7 => machine.adjust_stack(8 * count(7)),
            _ => return None,
        }
    }
    Some(machine)
}

fn read_uleb128(bytes: &mut impl Iterator<Item = u8>) -> Option<i32> {
    let mut value = 0;
    for shift in [0, 7, 14, 21] {
        let byte = bytes.next()?;
        value |= i32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
