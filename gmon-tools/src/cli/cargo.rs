use super::record::Options;
use crate::toolchain::cargo;
use anyhow::{Context, Result, ensure};
use callmon_format::settings::{self, Mode};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  callmon cargo -- run --release -- input.txt && callmon flat")]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Cargo's arguments, starting with run, test or bench
    #[arg(required = true, trailing_var_arg = true, value_name = "CARGO-ARG")]
    arguments: Vec<OsString>,
}

pub fn run(Args { options, arguments }: Args) -> Result<ExitCode> {
    ensure!(
        options.mode.is_none_or(|mode| mode == Mode::Sampled) && options.start_at.is_empty(),
        "rustc emits no exit hooks, so only sampled mode works here; to time parts of a Rust \
         program, mark them as regions with the callmon crate"
    );
    // Cargo starts each program through `record`, which reads its options from the variables.
    let callmon = std::env::current_exe()?.display().to_string();
    let runner = [&callmon, "record"].into_iter().chain(options.quiet.then_some("--quiet"));
    let mut cargo = cargo::create_command(arguments, &runner.chain(["--"]).collect::<Vec<_>>())?;

    let environment = options.prepare_environment()?;
    if let Some((_, run)) = environment.iter().find(|(name, _)| name == settings::OUT) {
        // `record` recreates the directory, so that a failed build leaves no empty run as the newest.
        let _ = options.output.is_none() && std::fs::remove_dir(run).is_ok();
    }
    Err(cargo.envs(environment).env_remove(settings::FORCE).exec()).context("cannot run cargo")
}
