//! Per-function values, from callmon and from perf.

use crate::bench::Bench;
use crate::job::Job;
use crate::{generate, score};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

/// A value for each function of an executable, by name.
pub type Column = BTreeMap<String, f64>;

/// One field of `callmon flat` for the functions of `executable`. `profile` is a run or a gmon.out.
pub fn read_column(bench: &Bench, profile: &str, executable: &str, field: &str) -> Result<Column> {
    read_report(bench, "flat", profile, executable, |row| row[field].as_f64().unwrap_or(0.0))
}

/// The calls that glibc's profiler can see: it drops those from outside the executable.
pub fn read_internal_calls(bench: &Bench, profile: &str, executable: &str) -> Result<Column> {
    read_report(bench, "graph", profile, executable, |row| {
        let callers = row["callers"].as_array().into_iter().flatten();
        let internal = callers.filter(|caller| is_in_module(caller, executable));
        internal.filter_map(|caller| caller["calls"].as_f64()).sum()
    })
}

fn read_report(
    bench: &Bench,
    command: &str,
    profile: &str,
    executable: &str,
    get_value: impl Fn(&Value) -> f64,
) -> Result<Column> {
    let mut job = bench.create_callmon_job(command).args("--format json").arg(profile);
    if profile.ends_with(".out") {
        job = job.arg("--exe").arg(executable);
    }
    let report: Value = serde_json::from_str(&job.output()?)?;
    let rows = report["functions"].as_array().context("no functions in the report")?;
    let mut column = Column::new();
    for row in rows.iter().filter(|row| is_in_module(row, executable)) {
        *column.entry(row["name"].as_str().unwrap_or_default().into()).or_default() +=
            get_value(row);
    }
    Ok(column)
}

fn is_in_module(row: &Value, executable: &str) -> bool {
    row["module"].as_str().is_some_and(|module| Path::new(executable).ends_with(module))
}

pub fn sum_column(column: &Column) -> f64 {
    column.values().sum()
}

/// Each name in either column, with its two values.
pub fn join_columns<'a>(
    a: &'a Column,
    b: &'a Column,
) -> impl Iterator<Item = (&'a String, f64, f64)> {
    let names: BTreeSet<_> = a.keys().chain(b.keys()).collect();
    names.into_iter().map(|name| (name, *a.get(name).unwrap_or(&0.0), *b.get(name).unwrap_or(&0.0)))
}

/// Each function with its percentage in the two columns, sorted by difference, descending.
pub fn compare_shares<'a>(
    measured: &'a Column,
    reference: &'a Column,
) -> Vec<(&'a String, f64, f64)> {
    let (a, b) = (sum_column(measured) / 100.0, sum_column(reference) / 100.0);
    let mut rows: Vec<_> =
        join_columns(measured, reference).map(|(name, x, y)| (name, x / a, y / b)).collect();
    rows.sort_by(|p, q| (q.1 - q.2).abs().total_cmp(&(p.1 - p.2).abs()));
    rows
}

/// The percentage of self time that is on the wrong function.
pub fn compute_misattribution(measured: &Column, reference: &Column) -> f64 {
    compare_shares(measured, reference).iter().map(|(_, x, y)| (x - y).abs()).sum::<f64>() / 2.0
}

/// Sampled self time, over enough runs to reach the minimum sample count.
pub fn measure_sampled_time(bench: &Bench, job: &Job, executable: &str) -> Result<Column> {
    bench.create_record_job("long", "", job).measure()?;
    let mut runs = 1.0;
    loop {
        let samples = sum_column(&read_column(bench, "long", executable, "samples")?);
        ensure!(samples > 0.0, "no sample fell in the executable");
        if samples >= bench.samples {
            score::print_value("samples in the executable", samples);
            return read_column(bench, "long", executable, "self_seconds");
        }
        let needed = (runs * bench.samples / samples).ceil();
        for _ in 0..(needed - runs) as usize {
            bench.create_callmon_job("record --append -o long --").with_command(job).measure()?;
        }
        runs = needed;
    }
}

/// Self time under perf. It is converted to a gmon.out, so that callmon symbolizes both sides.
pub fn measure_perf_time(bench: &Bench, plain: &Job, executable: &str) -> Result<Column> {
    let runs = (2.0 * bench.samples / 4000.0 / plain.measure()?.cpu_seconds).ceil();
    let script = format!("for _ in $(seq {runs}); do \"$@\"; done");
    let perf =
        bench.create_job("perf").args("record -q -N -e cpu-clock:u -F 4000 -o perf.data sh -c");
    perf.arg(script).arg("sh").with_command(plain).measure()?;
    let report =
        bench.create_job("perf").args("report -q --stdio --no-demangle -F sample,sym -t | --dsos");
    let report = report.arg(executable.rsplit('/').next().unwrap_or_default()).output()?;

    let symbols = bench.create_job("nm").args("-P --defined-only").arg(executable).output()?;
    let addresses: HashMap<&str, usize> = (symbols.lines())
        .filter_map(|line| {
            let mut fields = line.split(' ');
            Some((fields.next()?, usize::from_str_radix(fields.nth(1)?, 16).ok()?))
        })
        .collect();
    let mut bins = vec![0u16; addresses.values().max().context("no symbols")? / 4 + 2];
    let overflow_message = "a function has more samples than a gmon.out holds; lower --samples";
    for (samples, symbol) in report.lines().filter_map(|line| line.split_once("|[.] ")) {
        if let Some(address) = addresses.get(symbol.trim()) {
            let bin = &mut bins[address.div_ceil(4)];
            *bin = bin
                .checked_add(samples.trim().parse().context(overflow_message)?)
                .context(overflow_message)?;
        }
    }
    let path = bench.get_temporary_path("perf.out").display().to_string();
    generate::write_gmon(&path, &bins, std::iter::empty())?;
    read_column(bench, &path, executable, "self_seconds")
}
