//! The library behind the `callmon` command.
//!
//! The modules are layered, and each imports only from those after it: `cli`, `driver`,
//! `capture`, `compat`, `toolchain`, `output`, `analysis`, `transform`, `symbols`, `formats`,
//! `elf`, `model`, `atomic_file`. See `docs/architecture.md`.

pub mod analysis;
mod atomic_file;
pub mod capture;
pub mod cli;
pub mod compat;
pub mod driver;
pub mod elf;
pub mod formats;
pub mod model;
pub mod output;
pub mod symbols;
pub mod toolchain;
pub mod transform;
