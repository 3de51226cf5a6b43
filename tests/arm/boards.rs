//! The two emulated machines: their compilers, their runtimes and how programs start on them.

use crate::harness::{CALLMON, Sandbox, run_checked};
use crate::hazards::matrix::{Compiler, FUNCTIONS, Hooks, MCOUNT};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub struct Board {
    pub triple: &'static str,
    emulator: &'static [&'static str],
    pub compilers: &'static [Compiler],
    runtime: OnceLock<PathBuf>,
    sysroot: OnceLock<PathBuf>,
}

const GCC_HOOKS: &[Hooks] = &[MCOUNT, FUNCTIONS];
const CLANG_HOOKS: &[Hooks] = &[
    MCOUNT,
    Hooks { flags: &["-finstrument-functions-after-inlining"], has_exits: true },
    Hooks { flags: &["-finstrument-function-entry-bare"], has_exits: false },
];

macro_rules! gcc {
    ($triple:literal $($flag:literal)*) => {
        Compiler {
            c: &[concat!($triple, "-gcc"), $($flag),*],
            cxx: &[concat!($triple, "-g++"), $($flag),*],
            hooks: GCC_HOOKS,
        }
    };
}

macro_rules! clang {
    ($triple:literal $($flag:literal)*) => {
        Compiler {
            c: &["clang", concat!("--target=", $triple), $($flag),*],
            cxx: &["clang++", concat!("--target=", $triple), $($flag),*],
            hooks: CLANG_HOOKS,
        }
    };
}

pub static AARCH64: Board = Board {
    triple: "aarch64-linux-gnu",
    // This core signs return addresses and checks branch targets. Arm's own cipher is slow to emulate.
    emulator: &["qemu-aarch64", "-cpu", "max,pauth-impdef=on"],
    compilers: &[
        gcc!("aarch64-linux-gnu"),
        // Without -fPIC, clang 14 takes an ifunc's address in a way that GNU ld rejects.
        clang!("aarch64-linux-gnu" "-mbranch-protection=standard" "-fPIC"),
        gcc!("aarch64-linux-gnu" "-mbranch-protection=standard"),
    ],
    runtime: OnceLock::new(),
    sysroot: OnceLock::new(),
};

pub static ARMV7: Board = Board {
    triple: "arm-linux-gnueabihf",
    // A Zynq's core, which has no generic timer and no divide instruction.
    emulator: &["qemu-arm", "-cpu", "cortex-a9"],
    compilers: &[
        gcc!("arm-linux-gnueabihf" "-mthumb"),
        clang!("arm-linux-gnueabihf" "-marm" "-meabi" "gnu"),
        gcc!("arm-linux-gnueabihf" "-marm" "-funwind-tables"),
        clang!("arm-linux-gnueabihf" "-mthumb" "-meabi" "gnu" "-funwind-tables"),
    ],
    runtime: OnceLock::new(),
    sysroot: OnceLock::new(),
};

pub static BOARDS: [&Board; 2] = [&AARCH64, &ARMV7];

/// Creates a `callmon` command whose PATH has a Rust toolchain for the Arm targets.
pub fn create_callmon_command(sandbox: &Sandbox) -> Command {
    let rust = std::env::var("CALLMON_TEST_ARM_RUST")
        .expect("CALLMON_TEST_ARM_RUST is not set; tests/run installs a Rust for Arm and sets it");
    let mut command = sandbox.create_command(CALLMON);
    command.env("PATH", format!("{rust}/bin:{}", std::env::var("PATH").unwrap()));
    command.env_remove("CARGO").env_remove("RUSTC");
    command
}

impl Board {
    pub fn get_tool_name(&self, name: &str) -> String {
        format!("{}-{name}", self.triple)
    }

    /// Installs the runtime once, and returns its prefix.
    pub fn install_runtime(&self) -> &Path {
        self.runtime.get_or_init(|| {
            let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join(self.triple);
            let arguments = ["install", "--target", self.triple, "--prefix"];
            run_checked(create_callmon_command(&Sandbox::new()).args(arguments).arg(&prefix));
            prefix
        })
    }

    pub fn get_library_path(&self) -> PathBuf {
        self.install_runtime().join("lib/libcallmon.so")
    }

    /// Returns the directory that contains the board's `lib`.
    pub fn get_sysroot(&self) -> &Path {
        self.sysroot.get_or_init(|| {
            let libc = run_checked(
                Command::new(self.get_tool_name("gcc")).arg("-print-file-name=libc.so.6"),
            );
            Path::new(libc.trim_end()).canonicalize().unwrap().ancestors().nth(2).unwrap().into()
        })
    }

    pub fn create_run_command(
        &self,
        sandbox: &Sandbox,
        program: &str,
        preload: Option<&Path>,
    ) -> Command {
        let mut command = sandbox.create_command("timeout");
        command.args(["-sKILL", "120", "prlimit", "--core=0"]).args(self.emulator);
        command.env("QEMU_LD_PREFIX", self.get_sysroot());
        if let Some(library) = preload {
            command.arg("-E").arg(format!("LD_PRELOAD={}", library.display()));
        }
        command.arg(program);
        command
    }

    /// Creates a command that records `./program` into the directory `run`, by preloading.
    pub fn create_record_command(&self, sandbox: &Sandbox, mode: &str) -> Command {
        let _ = std::fs::remove_dir_all(sandbox.get_path("run"));
        let mut command =
            self.create_run_command(sandbox, "./program", Some(&self.get_library_path()));
        command.env("CALLMON_OUT", "run").env("CALLMON_MODE", mode);
        command
    }
}
