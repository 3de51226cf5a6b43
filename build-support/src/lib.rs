//! Instruments the C and C++ that a `build.rs` compiles, for the callmon profiler.
//!
//! ```no_run
//! let mut build = cc::Build::new();
//! build.file("src/native.c");
//! callmon_build::instrument(&mut build).compile("native");
//! ```
//!
//! The crate also holds the table of compiler and linker flags that all of callmon reads.

mod compiler;
mod hooks;
mod link;

pub use compiler::{Architecture, Family, Mode};
pub use hooks::{Exclusions, Instrumentation, RUSTC_FLAGS};
pub use link::{Artifact, SYSTEM_LIBRARIES, link_flags};

use std::env;

/// The variable that enables [`instrument`]. `callmon cargo` sets it.
pub const SWITCH: &str = "CALLMON_INSTRUMENT";

/// Adds profiling hooks to `build`, if this is a profiling build. Call it after adding the files.
///
/// Profiling is enabled under `callmon cargo`, with `CALLMON_INSTRUMENT=1`, or with this crate's
/// feature `enabled`. Any other build is unchanged. `CALLMON_MODE`, `CALLMON_EXCLUDE_FILES` and
/// `CALLMON_EXCLUDE_FUNCTIONS` apply as they do to `callmon cc`.
///
/// # Panics
///
/// In a profiling build, if the compiler, the target or one of those variables is not supported.
pub fn instrument(build: &mut cc::Build) -> &mut cc::Build {
    println!("cargo:rerun-if-env-changed={SWITCH}");
    if cfg!(feature = "enabled")
        || env::var(SWITCH).is_ok_and(|value| !["", "0"].contains(&&*value))
    {
        for variable in [Mode::VARIABLE, Exclusions::FILES, Exclusions::FUNCTIONS] {
            println!("cargo:rerun-if-env-changed={variable}");
        }
        let flags = get_build_flags(build).unwrap_or_else(|error| panic!("callmon: {error}"));
        build.flags(flags);
    }
    build
}

fn get_build_flags(build: &cc::Build) -> Result<Vec<String>, String> {
    let target = env::var("TARGET").map_err(|_| "TARGET is not set; call this from a build.rs")?;
    let is_clang = build.try_get_compiler().map_err(|error| error.to_string())?.is_like_clang();
    let mode = Mode::from_environment()?;
    let instrumentation = Instrumentation {
        family: if is_clang { Family::Clang } else { Family::Gcc },
        architecture: Architecture::of_triple(&target)?,
        mode,
        exclusions: Exclusions::from_environment(),
        // The program is linked without the runtime, and glibc has no `__return__`.
        function_hooks: mode != Mode::Sampled,
    };
    instrumentation.flags(&build.get_files().collect::<Vec<_>>())
}
