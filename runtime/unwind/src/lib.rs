//! Decodes unwind tables and machine code into frame rules, without locks, allocation or system
//! calls. Every decoder compiles on every host, and reads its input through the two traits here.

#![cfg_attr(not(test), no_std)]

pub mod aarch64;
pub mod arm;
pub mod dwarf;
mod rule;
#[cfg(test)]
mod tests;

use core::ops::Range;
pub use rule::{Rule, UNCHANGED, UNDEFINED};

/// An address space in which reads can fail.
pub trait Memory {
    /// `None` if `address` is misaligned or unreadable.
    fn read_word(&mut self, address: usize) -> Option<usize>;
}

/// The segments of one loaded ELF module.
pub trait ModuleMap {
    /// The run-time address ranges of the segments whose `p_type` is `segment_type`.
    fn list_segments(&self, segment_type: u32) -> impl Iterator<Item = Range<usize>>;

    /// The whole loadable segment that contains `address`, borrowed at its run-time address.
    fn find_loaded_segment(&self, address: usize) -> Option<&'static [u8]>;
}

/// The bytes from `address` to the end of its segment.
fn get_segment_tail(module: &impl ModuleMap, address: usize) -> Option<&'static [u8]> {
    let segment = module.find_loaded_segment(address)?;
    segment.get(address.checked_sub(segment.as_ptr() as usize)?..)
}
