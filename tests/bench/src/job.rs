//! Runs a command and measures it from outside.

use anyhow::{Context, Result, ensure};
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

#[derive(Clone)]
pub struct Job {
    working_directory: PathBuf,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
}

/// The resource usage of a process and its children. `peak_mib` is the largest process's peak RSS.
#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

impl Job {
    pub fn new(working_directory: &Path, program: &str) -> Self {
        Self {
            working_directory: working_directory.into(),
            arguments: vec![program.into()],
            variables: Vec::new(),
        }
    }

    pub fn arg(mut self, argument: impl Into<String>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Adds arguments that are separated by spaces.
    pub fn args(self, arguments: &str) -> Self {
        arguments.split_whitespace().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Appends `job` as the command that this job launches.
    pub fn with_command(mut self, job: &Job) -> Self {
        self.arguments.extend_from_slice(&job.arguments);
        self.variables.extend_from_slice(&job.variables);
        self
    }

    pub fn measure(&self) -> Result<Usage> {
        self.run(Stdio::null())
    }

    pub fn output(&self) -> Result<String> {
        let file = tempfile::tempfile()?;
        self.run(file.try_clone()?.into())?;
        read_from_start(file)
    }

    fn run(&self, stdout: Stdio) -> Result<Usage> {
        let stderr = tempfile::tempfile()?;
        let mut command = Command::new(&self.arguments[0]);
        command
            .args(&self.arguments[1..])
            .envs(self.variables.clone())
            .current_dir(&self.working_directory);
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr.try_clone()?);
        // A child's peak memory starts at our peak after a vfork, and at our size after a fork.
        // SAFETY: trimming has no preconditions, and the closure, which forces a fork, is empty.
        unsafe {
            libc::malloc_trim(0);
            command.pre_exec(|| Ok(()));
        }

        let start = Instant::now();
        let pid =
            command.spawn().with_context(|| format!("cannot run {}", self.arguments[0]))?.id();
        let mut status = 0;
        // SAFETY: all zeros is a valid rusage, and wait4 writes through live pointers.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            ensure!(libc::wait4(pid as i32, &mut status, 0, &mut usage) > 0, "wait4 failed");
            usage
        };
        let seconds = start.elapsed().as_secs_f64();
        ensure!(
            status == 0,
            "{:.200}: status {status:#x}\n{}",
            self.arguments.join(" "),
            read_from_start(stderr)?
        );
        let cpu =
            [usage.ru_utime, usage.ru_stime].map(|t| t.tv_sec as f64 + t.tv_usec as f64 / 1e6);
        Ok(Usage {
            seconds,
            cpu_seconds: cpu[0] + cpu[1],
            peak_mib: usage.ru_maxrss as f64 / 1024.0,
        })
    }
}

fn read_from_start(mut file: std::fs::File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
