//! Integrates the runtime into users' builds. Every flag comes from `callmon_build`.

pub mod cargo;
mod command_line;
mod compiler;
pub mod packages;
mod probe;
pub mod wrapper;

pub use compiler::{Compiler, Language, Target};
pub mod bundle;
pub mod response_files;
