//! `callmon pc-trace`. The short options and the spellings with `_` are those of TI's scripts.

use super::output;
use crate::compat::pc_trace::convert::{self, Weight};
use crate::compat::pc_trace::trace::{self, Trace};
use crate::compat::pc_trace::{
    MAKE_FUNCTION_LIST, analysis, cells::Radix, code::Code, cycles::CycleMode, print,
};
use crate::formats::portable;
use crate::output::render::table::Format;
use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Count the samples of each function
    Profile {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        sampling: Sampling,
        #[command(flatten)]
        layout: Layout,
    },
    /// List the instructions that stalled
    Stalls {
        #[command(flatten)]
        input: Input,
        /// Keep only instructions whose mean stall is at least this long
        #[arg(long, short = 'p', value_name = "CYCLES", default_value_t = 0.0, alias = "min-mean")]
        threshold: f64,
        #[command(flatten)]
        layout: Layout,
    },
    /// Write a profile for flat, report, diff and export
    Convert {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        sampling: Sampling,
        /// Weigh each row by its cycles, for a trace of every instruction
        #[arg(long, conflicts_with = "period")]
        by_cycles: bool,
        /// The target's clock rate [default: a cycle is shown as a nanosecond]
        #[arg(long, value_name = "HZ")]
        clock_hz: Option<f64>,
        /// The profile to write
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
}

#[derive(clap::Args)]
struct Input {
    /// The exported trace [default: stdin]
    #[arg(value_name = "TRACE.csv")]
    trace: Option<PathBuf>,
    /// The same as TRACE.csv
    #[arg(short = 'i', short_alias = 't', value_name = "TRACE.csv", conflicts_with = "trace")]
    trace_option: Option<PathBuf>,
    /// The output of `ofd6x --func_info`
    #[arg(long, short, value_name = "FILE.csv", alias = "func_input")]
    functions: Option<PathBuf>,
    /// The program, which also gives source lines
    #[arg(long, value_name = "ELF", conflicts_with = "functions")]
    exe: Option<PathBuf>,
    /// Omit addresses that are in no function
    #[arg(long, short = 'n')]
    drop_unknown: bool,
    /// What the Cycles column holds [default: what the rows suggest]
    #[arg(long, value_parser = cycle_mode_parser())]
    cycles: Option<CycleMode>,
    /// How to read addresses that have only digits
    #[arg(long, value_parser = radix_parser())]
    radix: Option<Radix>,
    /// Skip trace rows that cannot be parsed
    #[arg(long)]
    skip_bad_rows: bool,
}

#[derive(clap::Args)]
struct Sampling {
    /// The cycles between two samples
    #[arg(long, short = 'd', value_name = "CYCLES", alias = "delta")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    period: Option<u64>,
}

#[derive(clap::Args)]
struct Layout {
    /// [default: text, or csv with --no-header]
    #[arg(long, value_parser = output::format_parser())]
    format: Option<Format>,
    /// Omit the header of the CSV
    #[arg(long, alias = "noheader", alias = "no_header")]
    no_header: bool,
}

fn cycle_mode_parser() -> impl TypedValueParser<Value = CycleMode> {
    let names = PossibleValuesParser::new(["cumulative", "per-row", "since-previous"]);
    names.map(|name| match name.as_str() {
        "cumulative" => CycleMode::Cumulative,
        "per-row" => CycleMode::PerRow,
        _ => CycleMode::SincePrevious,
    })
}

fn radix_parser() -> impl TypedValueParser<Value = Radix> {
    let names = PossibleValuesParser::new(["hex", "decimal"]);
    names.map(|name| if name == "hex" { Radix::Hex } else { Radix::Decimal })
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.action {
        Action::Profile { input, sampling: Sampling { period }, layout } => {
            let (mut trace, code) = input.read_trace(false)?;
            trace.check_sample_count(period);
            trace.check_addresses(&code, input.drop_unknown);
            let rows = analysis::sum_by_function(&trace, &code);
            print_notes(&trace);
            output::write_stdout(|out| {
                print::write_profile(out, &trace, &rows, period, layout.get_style())
            })?;
        }
        Action::Stalls { input, threshold, layout } => {
            let (mut trace, code) = input.read_trace(true)?;
            trace.check_status();
            trace.check_addresses(&code, input.drop_unknown);
            let rows = analysis::list_stalls(&trace, &code, threshold);
            print_notes(&trace);
            output::write_stdout(|out| print::write_stalls(out, &trace, rows, layout.get_style()))?;
        }
        Action::Convert { input, sampling, by_cycles, clock_hz, output } => {
            let is_valid_rate = |hz: f64| (1.0..=1e12).contains(&hz);
            ensure!(clock_hz.is_none_or(is_valid_rate), "--clock-hz must be between 1 and 1e12");
            let (mut trace, code) = input.read_trace(sampling.period.is_none())?;
            trace.check_addresses(&code, input.drop_unknown);
            let weight = if by_cycles { Weight::Cycles } else { Weight::Samples(sampling.period) };
            let profile = convert::to_profile(&trace, &code, weight, clock_hz);
            print_notes(&trace);
            output::write_file(&output, |out| portable::write(&profile, out))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_notes(trace: &Trace) {
    trace
        .notes
        .iter()
        .for_each(|diagnostic| output::print_diagnostic(&format!("callmon: {diagnostic}")));
}

impl Layout {
    fn get_style(&self) -> print::Style {
        let format = self.format.unwrap_or(if self.no_header { Format::Csv } else { Format::Text });
        print::Style {
            format,
            has_header: !self.no_header,
            terminal: output::detect_terminal(io::stdout()),
        }
    }
}

impl Input {
    fn read_trace(&self, needs_cycles: bool) -> Result<(Trace, Code)> {
        let code = match (&self.functions, &self.exe) {
            (Some(list), _) => with_file(list, |input| Code::from_list(input, self.radix))?,
            (_, Some(elf)) => {
                Code::from_elf(elf).with_context(|| format!("cannot read {}", elf.display()))?
            }
            _ => bail!(
                "no functions are given, and `ofd6x -xg` XML is not read; {MAKE_FUNCTION_LIST}"
            ),
        };
        let path = self.trace.as_deref().or(self.trace_option.as_deref());
        ensure!(path.is_some() || !io::stdin().is_terminal(), "name the trace, or pipe it in");
        let (radix, reading, skip_bad_rows) = (self.radix, self.cycles, self.skip_bad_rows);
        let options = trace::Options { radix, reading, needs_cycles, skip_bad_rows };
        let path = path.unwrap_or(Path::new("-"));
        let trace = with_file(path, |input| trace::read_trace(input, &code, options))?;
        Ok((trace, code))
    }
}

/// `-` is stdin.
fn with_file<T>(path: &Path, read: impl FnOnce(&mut dyn Read) -> Result<T>) -> Result<T> {
    if path == Path::new("-") {
        return read(&mut io::stdin().lock()).context("cannot read stdin");
    }
    let result = std::fs::File::open(path).map_err(Into::into).and_then(|mut file| read(&mut file));
    result.with_context(|| format!("cannot read {}", path.display()))
}
