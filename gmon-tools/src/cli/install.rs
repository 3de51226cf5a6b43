use crate::toolchain::bundle;
use crate::toolchain::{Compiler, packages};
use anyhow::{Context, Error, Result, ensure};
use callmon_build::Architecture;
use clap::CommandFactory;
use clap_complete::Shell;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The directory that gets lib/, include/ and share/
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    /// Build the runtime for another machine: aarch64-linux-gnu or arm-linux-gnueabihf.
    /// Needs Rust for that target, and TRIPLE-gcc or CALLMON_CC
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
}

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/callmon"),
    (Shell::Zsh, "share/zsh/site-functions/_callmon"),
    (Shell::Fish, "share/fish/vendor_completions.d/callmon.fish"),
];

pub fn run(args: Args) -> Result<ExitCode> {
    let prefix = std::path::absolute(&args.prefix).context("--prefix needs a directory")?;
    let triple = args.target.as_deref().unwrap_or(bundle::HOST);
    let architecture = Architecture::of_triple(triple).map_err(Error::msg)?;
    if architecture.rust_target() == bundle::HOST {
        bundle::install(&prefix)?;
        write_man_pages_and_completions(&prefix)?;
    } else {
        let target = Compiler::for_architecture(architecture)?.detect_target(&[])?;
        let actual = target.architecture.gnu_target();
        ensure!(
            target.architecture == architecture,
            "CALLMON_CC builds for {actual}, not {triple}"
        );
        bundle::install_from(&target.get_runtime_directory()?, &prefix)?;
    }
    for (path, text) in packages::generate_files(architecture) {
        bundle::write_file(&prefix.join(path), text.as_bytes())?;
    }
    eprintln!("callmon: installed the runtime for {triple} in {}", prefix.display());
    Ok(ExitCode::SUCCESS)
}

/// The man pages and shell completions.
fn write_man_pages_and_completions(prefix: &Path) -> Result<()> {
    let mut command = super::Cli::command().disable_help_subcommand(true);
    command.build();
    for page in command.get_subcommands().chain([&command]) {
        let (page, mut text) = (clap_mangen::Man::new(page.clone()), Vec::new());
        page.render(&mut text)?;
        bundle::write_file(&prefix.join("share/man/man1").join(page.get_filename()), &text)?;
    }
    for (shell, path) in COMPLETIONS {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut command, "callmon", &mut text);
        bundle::write_file(&prefix.join(path), &text)?;
    }
    Ok(())
}
