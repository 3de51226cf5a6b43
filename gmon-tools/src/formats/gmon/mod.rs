//! gmon.out files, from any machine, and the `LD_PROFILE` files of glibc's loader.

mod mismatch;
mod parse;
mod profile;
mod records;
mod write;

use crate::elf::executable::Executable;
pub use parse::{BSD44_VERSION, MAGIC, OLD_BSD_RATE};
pub use records::{ArcRecord, Block, Gmon, Histogram, Layout, Unit, merge_histograms};
pub use write::{encode_profile, select_main_executable};

use crate::elf::executable::TargetLayout;
use crate::model::RawProfile;
use anyhow::{Result, anyhow, ensure};
use std::path::Path;

/// The profile in `bytes`, which came from `path`. Its stacks are one frame deep.
pub fn read_profile(path: &Path, bytes: &[u8], executable: &Path) -> Result<RawProfile> {
    let executable = Executable::open(executable)?;
    let gmon = read_records(path, bytes, &executable)?;
    require_symbols(&gmon, &executable)?;
    Ok(profile::convert_to_profile(&gmon, &executable))
}

/// Parses the records in `bytes`. Fails if they show that another program wrote them.
pub fn read_records(path: &Path, bytes: &[u8], executable: &Executable) -> Result<Gmon> {
    let mismatch = |reason: String| {
        anyhow!(
            "{} does not belong to {}: {reason}; specify the build that wrote it, \
             or run this build again",
            path.display(),
            executable.path.display()
        )
    };
    let target_layout = executable.target_layout;
    let gmon =
        parse::parse_gmon(bytes, target_layout).map_err(|error| {
            match detect_target_layout(bytes) {
                Some(other) => {
                    mismatch(format!("a {other} program wrote it, and this one is {target_layout}"))
                }
                None => error.context(format!("cannot read {}", path.display())),
            }
        })?;
    match mismatch::find_mismatch(&gmon, executable) {
        Some(reason) => Err(mismatch(reason)),
        None => Ok(gmon),
    }
}

/// The loader counts calls of exported functions, so for its files their names are enough.
pub fn require_symbols(gmon: &Gmon, executable: &Executable) -> Result<()> {
    ensure!(
        !executable.is_stripped || gmon.layout == Layout::Loader,
        "{} is stripped: it has no symbol table; \
         specify a copy from before `strip`, or link it without -s",
        executable.path.display()
    );
    Ok(())
}

/// The target layout, if any, with which `bytes` parses.
fn detect_target_layout(bytes: &[u8]) -> Option<TargetLayout> {
    [(8, true), (4, true), (8, false), (4, false)]
        .map(|(pointer_bytes, little_endian)| TargetLayout { pointer_bytes, little_endian })
        .into_iter()
        .find(|&target_layout| parse::parse_gmon(bytes, target_layout).is_ok())
}
