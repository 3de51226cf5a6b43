//! The parameters that select the flags: compiler family, architecture and mode.

use std::str::FromStr;

/// A family of compilers that take the same flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// gcc, g++ and gfortran.
    Gcc,
    Clang,
}

/// A CPU architecture that the runtime supports, under Linux with glibc.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    AArch64,
    /// With hardware floating point, in Arm or Thumb state.
    ArmV7,
}

impl Architecture {
    /// Parses a target triple in gcc, clang or Rust format.
    pub fn of_triple(triple: &str) -> Result<Self, String> {
        let (cpu, _) = triple.split_once('-').unwrap_or_default();
        let abi = triple.rsplit('-').next().filter(|_| triple.contains("-linux"));
        let is_arm = ["arm", "thumb"].iter().any(|prefix| {
            cpu.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with("v7"))
        });
        match (cpu, abi) {
            ("x86_64", Some("gnu" | "linux")) => Ok(Self::X86_64),
            ("aarch64", Some("gnu" | "linux")) => Ok(Self::AArch64),
            (_, Some("gnueabihf" | "gnueabi")) if is_arm => Ok(Self::ArmV7),
            _ => Err(format!(
                "there is no runtime for {triple}; the targets are x86_64-linux-gnu, \
                 aarch64-linux-gnu and arm-linux-gnueabihf"
            )),
        }
    }

    pub fn rust_target(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64-unknown-linux-gnu",
            Self::AArch64 => "aarch64-unknown-linux-gnu",
            Self::ArmV7 => "armv7-unknown-linux-gnueabihf",
        }
    }

    /// The name prefix of the GNU cross toolchain.
    pub fn gnu_target(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64-linux-gnu",
            Self::AArch64 => "aarch64-linux-gnu",
            Self::ArmV7 => "arm-linux-gnueabihf",
        }
    }
}

/// How a program will be recorded.
// callmon-format has the same enum, but would add proc macros to every user's build script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Sampled,
    Timed,
    Trace,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::Sampled, Self::Timed, Self::Trace];
    pub const VARIABLE: &str = "CALLMON_MODE";

    pub fn name(self) -> &'static str {
        match self {
            Self::Sampled => "sampled",
            Self::Timed => "timed",
            Self::Trace => "trace",
        }
    }

    pub fn from_environment() -> Result<Self, String> {
        match std::env::var(Self::VARIABLE).unwrap_or_default().as_str() {
            "" => Ok(Self::Sampled),
            name => name.parse().map_err(|error| format!("{}: {error}", Self::VARIABLE)),
        }
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mode = Self::ALL.into_iter().find(|mode| mode.name().eq_ignore_ascii_case(name));
        mode.ok_or_else(|| format!("{name:?} is not a mode; use sampled, timed or trace"))
    }
}

#[cfg(test)]
mod tests {
    use super::Architecture::{self, *};

    #[test]
    fn parses_gcc_clang_and_rust_triples() {
        for (triple, expected) in [
            ("x86_64-linux-gnu", Some(X86_64)),
            ("x86_64-redhat-linux", Some(X86_64)),
            ("aarch64-unknown-linux-gnu", Some(AArch64)),
            ("arm-xilinx-linux-gnueabi", Some(ArmV7)),
            ("armv7-unknown-linux-gnueabihf", Some(ArmV7)),
            ("thumbv7neon-unknown-linux-gnueabihf", Some(ArmV7)),
            ("armeb-linux-gnueabihf", None),
            ("arm-none-eabi", None),
            ("x86_64-alpine-linux-musl", None),
            ("x86_64-pc-windows-gnu", None),
            ("i686-linux-gnu", None),
            ("", None),
        ] {
            assert_eq!(Architecture::of_triple(triple).ok(), expected, "{triple}");
        }
    }
}
