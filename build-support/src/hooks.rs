//! The table of compiler flags: the cheapest hooks for each compiler, architecture and mode.

use crate::compiler::Architecture::{self, *};
use crate::compiler::Family::{self, *};
use crate::compiler::Mode::{self, *};
use std::path::Path;

/// The flag that makes rustc emit `mcount` calls. A stable compiler also needs `RUSTC_BOOTSTRAP=1`.
pub const RUSTC_FLAGS: &str = "-Zinstrument-mcount";

/// Substrings of the paths of libc's, libstdc++'s and the compiler's own headers, native and cross.
const SYSTEM_HEADERS: &str =
    "/usr/include/,/include/c++/,/lib/gcc/,/lib/gcc-cross/,-gnu/include/,-gnueabihf/include/";

/// Code excluded from instrumentation. Entries match substrings of paths or names, as in gcc.
#[derive(Clone, Debug, Default)]
pub struct Exclusions {
    pub files: Vec<String>,
    pub functions: Vec<String>,
}

impl Exclusions {
    pub const FILES: &str = "CALLMON_EXCLUDE_FILES";
    pub const FUNCTIONS: &str = "CALLMON_EXCLUDE_FUNCTIONS";

    pub fn from_environment() -> Self {
        let list = |name| Self::split(&std::env::var(name).unwrap_or_default());
        Self { files: list(Self::FILES), functions: list(Self::FUNCTIONS) }
    }

    /// Splits a comma-separated list, skipping empty entries.
    pub fn split(list: &str) -> Vec<String> {
        list.split(',').filter(|entry| !entry.is_empty()).map(String::from).collect()
    }

    fn matches_file(&self, source: &Path) -> bool {
        self.files.iter().any(|substring| source.to_string_lossy().contains(substring))
    }
}

/// How to compile code for one mode.
#[derive(Clone, Debug)]
pub struct Instrumentation {
    pub family: Family,
    pub architecture: Architecture,
    pub mode: Mode,
    pub exclusions: Exclusions,
    /// Makes gcc use `-finstrument-functions`, even where other hooks would be cheaper.
    pub function_hooks: bool,
}

impl Instrumentation {
    pub fn new(family: Family, architecture: Architecture, mode: Mode) -> Self {
        Self {
            family,
            architecture,
            mode,
            exclusions: Exclusions::default(),
            function_hooks: false,
        }
    }

    /// The flags for a command that compiles `sources`, which only exclusions depend on.
    pub fn flags(&self, sources: &[&Path]) -> Result<Vec<String>, String> {
        if self.family == Clang && self.is_excluded_for_clang(sources)? {
            return Ok(Vec::new());
        }
        let mut flags: Vec<String> =
            self.select_hook_flags().split(' ').map(String::from).collect();
        if flags[0] == "-finstrument-functions" {
            flags.extend(self.get_gcc_exclusion_flags());
        }
        if self.architecture == ArmV7 {
            flags.push("-funwind-tables".into());
        }
        Ok(flags)
    }

    /// Prefers hooks inserted after inlining, since inlined functions make most of the calls.
    fn select_hook_flags(&self) -> &'static str {
        // gcc applies its exclusion lists to -finstrument-functions alone.
        let has_exclusions =
            !self.exclusions.files.is_empty() || !self.exclusions.functions.is_empty();
        match (self.family, self.architecture, self.mode) {
            (Gcc, _, _) if has_exclusions || self.function_hooks => "-finstrument-functions",
            (_, X86_64, Sampled) => "-pg -mfentry",
            (Clang, ArmV7, Sampled) => "-pg -meabi gnu",
            (_, AArch64 | ArmV7, Sampled) => "-pg",
            (Gcc, X86_64, Timed | Trace) => "-pg -mfentry -minstrument-return=call",
            (Gcc, AArch64 | ArmV7, Timed | Trace) => "-finstrument-functions",
            (Clang, _, Timed | Trace) => "-finstrument-functions-after-inlining",
        }
    }

    /// The flags to repeat when linking: under LTO, gcc inserts its `-pg` hooks at link time.
    pub fn link_time_flags(&self) -> Vec<String> {
        match self.select_hook_flags() {
            hooks if self.family == Gcc && hooks.starts_with("-pg") => {
                hooks.split(' ').map(String::from).collect()
            }
            _ => Vec::new(),
        }
    }

    fn get_gcc_exclusion_flags(&self) -> Vec<String> {
        let files = [&[SYSTEM_HEADERS.to_string()], &self.exclusions.files[..]].concat();
        [("file", &files), ("function", &self.exclusions.functions)]
            .iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(kind, list)| {
                format!("-finstrument-functions-exclude-{kind}-list={}", list.join(","))
            })
            .collect()
    }

    /// clang has no exclusion lists, so only an entire command can be excluded.
    fn is_excluded_for_clang(&self, sources: &[&Path]) -> Result<bool, String> {
        if !self.exclusions.functions.is_empty() {
            return Err("clang cannot exclude functions by name; use gcc, or mark them with \
                        __attribute__((no_instrument_function))"
                .into());
        }
        match sources.iter().filter(|source| self.exclusions.matches_file(source)).count() {
            0 => Ok(false),
            excluded_count if excluded_count == sources.len() => Ok(true),
            _ => {
                Err("clang cannot exclude some of a command's files; compile them separately"
                    .into())
            }
        }
    }
}
