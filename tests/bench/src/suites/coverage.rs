//! Measures every hook kind, mode and command, to find the worst case.

use crate::bench::Bench;
use crate::paired::compute_median;
use crate::score;
use crate::workloads::Workload;
use anyhow::Result;

/// The hook kinds of `programs/Makefile`, with the modes that each can record.
const HOOK_KINDS: [(&str, &[&str]); 5] = [
    ("mcount", &["sampled"]),
    ("fentry", &["sampled"]),
    ("return", &["sampled", "timed", "trace"]),
    ("functions", &["sampled", "timed", "trace"]),
    ("after-inlining", &["sampled", "timed", "trace"]),
];

const OPTIONS: [&str; 7] = [
    "--rate 4000",
    "--wall",
    "-e page-faults",
    "--mode timed --timebase nanoseconds",
    "--mode timed --timebase microseconds",
    "--mode timed --start-at main",
    "--mode timed --method summary",
];

pub fn measure_hook_kinds(bench: &Bench, workload: &Workload) -> Result<()> {
    let plain = ("plain", &workload.create_job(bench, "plain", 1.0)?);
    for (hook_kind, modes) in HOOK_KINDS {
        let (instrumented, linked) = (
            workload.create_job(bench, hook_kind, 1.0)?,
            workload.create_linked_job(bench, hook_kind)?,
        );
        bench.measure_interleaved([
            plain,
            (&format!("{hook_kind}: empty hooks"), &bench.with_hooks("empty", &instrumented)?),
        ])?;
        for mode in modes {
            let preloaded =
                bench.create_record_job("run", &format!("--mode {mode}"), &instrumented);
            bench.measure_interleaved([
                plain,
                (&format!("{hook_kind}: {mode}, preloaded"), &preloaded),
                (
                    &format!("{hook_kind}: {mode}, linked"),
                    &linked.clone().env("CALLMON_MODE", mode),
                ),
            ])?;
        }
    }
    for options in OPTIONS {
        let hook_kind = if options.contains("timed") { "return" } else { "mcount" };
        let job =
            bench.create_record_job("run", options, &workload.create_job(bench, hook_kind, 1.0)?);
        bench.measure_interleaved([plain, (&format!("{hook_kind}: {options}"), &job)])?;
    }
    Ok(())
}

/// The tasks of `programs/api.c`, with their default iteration counts.
const API_TASKS: [(&str, u32); 6] = [
    ("region", 1_000_000),
    ("named-hooks", 1_000_000),
    ("pause", 1000),
    ("clear", 100),
    ("section", 100),
    ("dump", 100),
];

pub fn measure_api(bench: &Bench) -> Result<()> {
    let program = bench.create_job(&bench.build_target("plain/api-linked")?);
    for mode in ["sampled", "timed", "trace"] {
        for (task, count) in API_TASKS {
            let job = program.clone().env("CALLMON_MODE", mode).arg(task);
            let measure_iteration = |count: u32| -> Result<f64> {
                let job = job.clone().arg(count.to_string());
                let times = (0..bench.rounds).map(|_| Ok(job.output()?.trim().parse()?));
                Ok(compute_median(times.collect::<Result<_>>()?))
            };
            let (baseline, tenfold) = (measure_iteration(count)?, measure_iteration(count * 10)?);
            score::print_value(&format!("{mode}: {task}, microseconds each"), baseline);
            score::check_at_most(
                &format!("{mode}: {task}, tenfold / default"),
                tenfold * 10.0 / baseline,
                12.0,
            );
        }
    }
    Ok(())
}

/// RUN is replaced by the profile's path.
const REPORTS: [&str; 17] = [
    "flat RUN",
    "flat RUN --format json",
    "flat RUN --by line",
    "graph RUN",
    "tree RUN",
    "flame RUN -o out",
    "flame RUN --folded",
    "report RUN -o out",
    "annotate RUN",
    "diff RUN RUN",
    "merge RUN -o merged",
    "snapshot RUN -o snapshot",
    "export RUN --to gmon -o out",
    "export RUN --to pprof -o out",
    "export RUN --to callgrind -o out",
    "export RUN --to speedscope -o out",
    "export RUN --to dot -o out",
];

const TRACE_REPORTS: [&str; 2] = ["slowest RUN", "export RUN --to perfetto -o out"];

pub fn measure_commands(bench: &Bench, workload: &Workload) -> Result<()> {
    measure_mode_commands(bench, workload, "sampled", workload.hook_kind, &REPORTS)?;
    if workload.can_be_timed() {
        measure_mode_commands(
            bench,
            workload,
            "trace",
            "return",
            &[&REPORTS[..], &TRACE_REPORTS].concat(),
        )?;
    }
    Ok(())
}

fn measure_mode_commands(
    bench: &Bench,
    workload: &Workload,
    mode: &str,
    hook_kind: &str,
    reports: &[&str],
) -> Result<()> {
    const INPUTS: [(&str, f64); 3] = [("tiny", 0.01), ("default", 1.0), ("tenfold", 10.0)];
    let mut costs = Vec::new();
    for (run, scale) in INPUTS {
        let job = bench.create_record_job(
            run,
            &format!("--mode {mode}"),
            &workload.create_job(bench, hook_kind, scale)?,
        );
        costs.push(job.measure()?);
        score::print_usage(&format!("record --mode {mode}, {run}"), costs[costs.len() - 1]);
    }
    // Normalizes by the program's own scaling, which is superlinear for SQLite.
    let [baseline, tenfold] =
        [1.0, 10.0].map(|scale| workload.create_job(bench, "plain", scale)?.measure());
    costs[2].seconds *= 10.0 * baseline?.seconds / tenfold?.seconds;
    let mut rows = vec![(costs[1], costs[2])];
    for report in reports {
        let labels = INPUTS.map(|(run, _)| report.replace("RUN", run));
        let jobs = labels.each_ref().map(|arguments| bench.create_callmon_job(arguments));
        match bench
            .measure_interleaved([0, 1, 2].map(|input| (labels[input].as_str(), &jobs[input])))
        {
            Ok([_, baseline, tenfold]) => rows.push((baseline, tenfold)),
            Err(error) => score::print_failure(&error),
        }
    }

    let limit = if workload.name == "wasm-opt" { 2.0 } else { 0.5 };
    let slowest = rows[1..].iter().map(|row| row.0.seconds).fold(f64::NAN, f64::max);
    score::check_at_most("slowest report on the default input, s", slowest, limit);
    let time = rows.iter().map(|(baseline, tenfold)| tenfold.seconds / baseline.seconds);
    score::check_at_most("worst time, tenfold / default", time.fold(0.0, f64::max), 12.0);
    let memory = rows.iter().map(|(baseline, tenfold)| tenfold.peak_mib / baseline.peak_mib);
    score::check_at_most("worst memory, tenfold / default", memory.fold(0.0, f64::max), 12.0);
    Ok(())
}
