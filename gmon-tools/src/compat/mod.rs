//! Replacements for other tools, with their input and output formats.

pub mod gprof;
pub mod pc_trace;
