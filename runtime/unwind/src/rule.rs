//! The compact frame rule that every decoder produces.

use crate::Memory;

/// How to recover the caller's stack pointer and `N` other registers at one instruction.
///
/// The canonical frame address (CFA) is register `base` plus `frame_size`.
#[derive(Clone, Copy, Debug, PartialEq, zerocopy::FromZeros)]
pub struct Rule<const N: usize> {
    offset_in_function: u32,
    pub frame_size: i32,
    /// Offsets from the CFA, starting with the return address's.
    pub saved_at: [i32; N],
    pub base: u16,
}

/// In `Rule::saved_at`: the register still has the caller's value.
pub const UNCHANGED: i32 = i32::MAX;
/// In `Rule::saved_at`: the register has no value. For the return address, this is the outermost frame.
pub const UNDEFINED: i32 = i32::MIN;
const NO_FUNCTION: u32 = u32::MAX;

impl<const N: usize> Rule<N> {
    /// Marks a table row that this compact form cannot express.
    pub const COMPLEX: Self = Self::new(u16::MAX, 0, [0; N]);

    pub const fn new(base: u16, frame_size: i32, saved_at: [i32; N]) -> Self {
        Self { offset_in_function: NO_FUNCTION, frame_size, saved_at, base }
    }

    pub fn with_function_start(self, start: usize, pc: usize) -> Self {
        Self { offset_in_function: (pc - start) as u32, ..self }
    }

    /// 0 if the start of the function that contains `pc` is unknown.
    pub fn get_function_start(&self, pc: usize) -> usize {
        match self.offset_in_function {
            NO_FUNCTION => 0,
            offset => pc - offset as usize,
        }
    }

    pub fn is_complex(&self) -> bool {
        self.base == Self::COMPLEX.base
    }

    /// Restores the caller's `values` of the registers numbered `unwound`, and returns the CFA.
    #[inline]
    pub fn restore_registers(
        &self,
        unwound: [usize; N],
        values: &mut [usize],
        memory: &mut impl Memory,
    ) -> Option<usize> {
        let cfa = values.get(usize::from(self.base))?.wrapping_add_signed(self.frame_size as isize);
        for (register, saved_at) in unwound.into_iter().zip(self.saved_at) {
            match saved_at {
                UNCHANGED => {}
                UNDEFINED => values[register] = 0,
                offset => {
                    values[register] = memory.read_word(cfa.wrapping_add_signed(offset as isize))?
                }
            }
        }
        Some(cfa)
    }
}
