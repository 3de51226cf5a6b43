//! Where the process writes. The paths are fixed at its start, since it may later change its
//! working directory.

use callmon_format::{DEFAULT_RUNS_DIRECTORY, RunName, settings};
use callmon_sys::environment::{get_flag, get_variable};
use callmon_sys::files::{self, BufferedWriter, File};
use callmon_sys::log::{self, ErrorText};
use callmon_sys::text::TextBuffer;
use callmon_sys::{Errno, Result, clock, process};

#[derive(Default)]
pub struct OutputPaths {
    pub initial_directory: TextBuffer,
    /// `None` if the profile stays in memory.
    pub run: Option<TextBuffer>,
    pub gmon_prefix: Option<TextBuffer>,
    pub is_gmon_enabled: bool,
    pub has_launcher: bool,
}

impl OutputPaths {
    /// Creates the run's directory if `CALLMON_OUT` names one, or if `needs_run`.
    pub fn from_environment(needs_run: bool) -> Self {
        let initial_directory = files::get_current_directory();
        let get_path = |name| get_variable(name).map(|path| initial_directory.join(path));
        let created = match get_path(settings::OUT) {
            Some(run) => Some((files::create_named_directory(&run), run)),
            None if needs_run => {
                let runs = initial_directory.join(DEFAULT_RUNS_DIRECTORY.as_bytes());
                let unix_seconds = clock::read_unix_ns() / 1_000_000_000;
                let name = RunName { unix_seconds, pid: process::get_pid().unwrap_or(0) };
                let run = runs.clone().with(b"/").with_display(name);
                let result =
                    create_runs_directory(&runs).and_then(|()| files::create_directory(&run));
                Some((result.map(drop), run))
            }
            None => None,
        };
        Self {
            run: created.and_then(|(result, run)| {
                result.inspect_err(|&error| warn_of_unwritable_run(&run, error)).ok().map(|()| run)
            }),
            gmon_prefix: get_path("GMON_OUT_PREFIX"),
            is_gmon_enabled: get_flag(settings::NO_GMON) != Some(true),
            has_launcher: get_variable(settings::LAUNCHER).is_some(),
            initial_directory,
        }
    }
}

fn create_runs_directory(path: &TextBuffer) -> Result<()> {
    files::create_directory(path)?;
    if let Ok(file) = File::create(path.join(b".gitignore").as_c_str()) {
        let mut writer = BufferedWriter::new(&file);
        writer.write(b"*\n");
        let _ = writer.finish();
    }
    Ok(())
}

pub fn warn_of_unwritable_run(run: &TextBuffer, error: Errno) {
    log::print_storage_warning(format_args!(
        "cannot write a profile in {run}: {}; the program continues; set {} to a writable directory",
        ErrorText(error),
        settings::OUT
    ));
}
