use super::filters::Filters;
use super::input::Input;
use super::output::{self, format_parser};
use crate::analysis::slowest;
use crate::driver::filters::Shape;
use crate::driver::load::Lines;
use crate::driver::matching::match_names;
use crate::model::*;
use crate::output::render::{self, table::Format};
use anyhow::{Result, ensure};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Only the calls of this function: an exact name, or else a regular expression
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// How many calls to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    top: usize,
    #[arg(long, default_value = "text", value_parser = format_parser())]
    format: Format,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    filters: Filters,
}

/// Fails if `profile` has no timeline. Otherwise adds diagnostics about its timestamps.
pub fn prepare_timeline(profile: &mut Profile) -> Result<()> {
    ensure!(
        profile.metadata.mode == Mode::Trace || !profile.data.trace.is_empty(),
        "the profile has no timeline of calls; record it with `--mode trace`"
    );
    let diagnostic = match profile.data.trace.len() {
        0 => Diagnostic::TimelineEmpty,
        _ => Diagnostic::TimelineIncludesOverhead,
    };
    profile.metadata.diagnostics.insert(diagnostic);
    if profile.metadata.clock == Clock::ThreadCpu {
        let diagnostic = Diagnostic::TimelineInThreadTime;
        profile.metadata.diagnostics.insert(diagnostic);
    }
    Ok(())
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut profile =
        args.filters.to_options().apply(args.input.load(Lines::Without)?, Shape::Table)?;
    prepare_timeline(&mut profile)?;
    let names: Vec<_> = profile.functions.iter().map(|function| function.name.as_str()).collect();
    let name_matches = match_names("--function", &args.function, &names)?;
    let module_functions = args.filters.to_options().select_module_functions(&profile)?;
    let is_selected = |id: FunctionId| {
        module_functions[id] && (args.function.is_empty() || name_matches[id.index()])
    };
    let calls = slowest::find_calls(&profile, is_selected, args.top);
    output::print_report(&profile, args.format, |out, context| {
        render::slowest::write(out, context, &calls)
    })
}
