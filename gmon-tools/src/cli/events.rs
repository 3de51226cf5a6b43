use super::output::{self, format_parser};
use crate::capture::counters::{self, SystemWatch, catalogue};
use crate::driver::load::{Lines, Loader};
use crate::formats::runs;
use crate::model::Profile;
use crate::output::render;
use crate::output::render::table::Format;
use anyhow::{Context, Result, ensure};
use callmon_events::Event;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Show what this profile's system-wide events counted in each interval, and not the list
    profile: Option<PathBuf>,
    #[arg(long, default_value = "text", value_parser = format_parser())]
    format: Format,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(path) = args.profile {
        let profile = Loader::new(&Default::default(), Lines::Without)
            .sum(&runs::resolve_profile_files(&path)?)?;
        ensure!(
            !profile.metadata.system.is_empty(),
            "{} has no system-wide events; `callmon flat` shows the others",
            path.display()
        );
        return output::print_report(&profile, args.format, render::events::write_intervals);
    }
    let (entries, pmus) =
        (catalogue::list_entries(counters::sysfs()), catalogue::list_pmus(counters::sysfs()));
    let terminal = output::detect_terminal(std::io::stdout());
    output::write_stdout(|out| {
        render::event_list::write(out, &entries, &pmus, args.format, terminal)
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Starts recording system-wide counts of `events` to a separate profile file in `run`.
pub fn watch_system(events: &[Event], run: &Path) -> Result<Option<SystemWatch>> {
    let path = crate::formats::runs::create_launcher_path(run);
    SystemWatch::start(events, move |profile| {
        output::write_private_file(&path, |out| crate::formats::portable::write(profile, out))
    })
}

/// Returns the column index of the event `name`. Fails if it was not counted.
pub fn find_column(profile: &Profile, name: &str) -> Result<usize> {
    let metadata = &profile.metadata;
    ensure!(
        metadata.list_uncounted_events().all(|missing| missing != name),
        "`{name}` was not counted in this profile; record it with fewer other events"
    );
    metadata
        .find_event_column(name)
        .with_context(|| format!("the profile has no event `{name}`; record it with `-e {name}`"))
}
