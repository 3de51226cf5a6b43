//! `-c`: the direct calls that the machine code holds, whether or not they were made.

use super::graph::Graph;
use super::table::SymbolTable;
use crate::elf::executable::Executable;
use anyhow::{Result, bail};
use object::Architecture;

/// Returns the displacement of the call instruction at the start of the bytes.
type Decoder = fn(&[u8]) -> Option<i64>;

/// Adds an arc without calls wherever bytes read as a call to the first byte of a symbol.
pub fn add_static_calls(
    graph: &mut Graph,
    table: &SymbolTable,
    executable: &Executable,
) -> Result<()> {
    let (step, displacement): (usize, Decoder) = match executable.architecture {
        Architecture::X86_64 | Architecture::X86_64_X32 | Architecture::I386 => {
            (1, decode_x86_call)
        }
        Architecture::Aarch64 => (4, decode_aarch64_branch),
        other => bail!("-c is ignored: it reads x86 and AArch64 code, not {other:?}"),
    };
    let text = &executable.text;
    for (caller, symbol) in table.symbols.iter().enumerate() {
        let Some(code) = executable.read_code(symbol.address..text.end) else { continue };
        let length = table.get_next_start(caller).saturating_sub(symbol.address) as usize;
        for offset in (0..length.min(code.len())).step_by(step) {
            let Some(displacement) = displacement(&code[offset..]) else { continue };
            let target = (symbol.address + offset as u64).wrapping_add_signed(displacement);
            let callee =
                table.find_containing(target).filter(|&c| table.symbols[c].address == target);
            if let Some(callee) = callee.filter(|&callee| table.get_owner(callee) == callee) {
                graph.add_calls(table.get_owner(caller), callee, 0);
            }
        }
    }
    Ok(())
}

/// As in GNU gprof, only calls to higher addresses are found.
fn decode_x86_call(code: &[u8]) -> Option<i64> {
    let displacement = i32::from_le_bytes(*code.strip_prefix(&[0xe8])?.first_chunk()?);
    (displacement >= 0).then_some(i64::from(displacement) + 5)
}

/// `b` and `bl`, whose low 26 bits count instructions.
fn decode_aarch64_branch(code: &[u8]) -> Option<i64> {
    let instruction = i32::from_le_bytes(*code.first_chunk()?);
    (instruction >> 26 & 0x1f == 0b00101).then_some(i64::from(instruction << 6 >> 4))
}
