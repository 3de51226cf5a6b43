//! Processor primitives: system calls, the cycle counter, the stack switch and signal frames.

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm")))]
compile_error!("callmon's runtime supports x86-64, AArch64 and ARMv7");

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "arm", path = "arm.rs")]
mod current;

pub use current::*;
