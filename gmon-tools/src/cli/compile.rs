use super::output::print_diagnostic;
use crate::toolchain::{Compiler, Language, wrapper};
use anyhow::{Error, Result};
use callmon_build::Mode;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

/// Runs the real compiler with hooks for CALLMON_MODE, and links the runtime.
#[derive(clap::Args)]
#[command(
    disable_help_flag = true,
    after_help = "\
Environment:
  CALLMON_CC, CALLMON_CXX, CALLMON_FC  The real compiler [default: cc, c++, gfortran]
  CALLMON_MODE                         sampled, timed or trace [default: sampled]
  CALLMON_EXCLUDE_FILES                Comma-separated path substrings to exclude from instrumentation
  CALLMON_EXCLUDE_FUNCTIONS            The same for function names (gcc only)

Example:
  make CC='callmon cc' && ./program && callmon flat"
)]
pub struct Args {
    /// The compiler's own arguments
    #[arg(value_name = "ARG", trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run_c(args: Args) -> Result<ExitCode> {
    run(Language::C, args)
}

pub fn run_cxx(args: Args) -> Result<ExitCode> {
    run(Language::Cxx, args)
}

pub fn run_fortran(args: Args) -> Result<ExitCode> {
    run(Language::Fortran, args)
}

fn run(language: Language, args: Args) -> Result<ExitCode> {
    // Configure scripts also pass --help, and must receive only the compiler's output.
    if args.arguments == ["--help"] && std::io::stdout().is_terminal() {
        print_diagnostic(
            "callmon: this is the compiler's help; `callmon help cc` gives the wrapper's",
        );
    }
    let compiler = Compiler::from_environment(language)?;
    let mode = Mode::from_environment().map_err(Error::msg)?;
    let arguments = wrapper::build_arguments(&compiler, mode, args.arguments)?;
    Err(compiler.create_spawn_error(compiler.create_command().args(arguments).exec()))
}
