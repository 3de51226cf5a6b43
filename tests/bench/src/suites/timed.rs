//! The cost and accuracy of the modes that time every call.

use crate::bench::Bench;
use crate::profile::{self, read_column, sum_column};
use crate::score;
use crate::workloads::Workload;
use anyhow::{Context, Result, ensure};

const CYCLES: &str = "--mode timed --timebase cycles";

pub fn measure_overhead(bench: &Bench, workload: &Workload) -> Result<()> {
    for hook_kind in workload.timed_hook_kinds {
        let label = |text| format!("{hook_kind}: {text}");
        let instrumented = workload.create_job(bench, hook_kind, 1.0)?;
        let record = |run, options| bench.create_record_job(run, options, &instrumented);
        let [plain, empty, clock, cycles, ticks, paused, trace] = bench.measure_interleaved([
            ("plain", &workload.create_job(bench, "plain", 1.0)?),
            (&label("empty hooks"), &bench.with_hooks("empty", &instrumented)?),
            (&label("clock hooks"), &bench.with_hooks("clock", &instrumented)?),
            (&label("cycles"), &record("run", CYCLES)),
            (&label("ticks"), &record("other", "--mode timed --timebase ticks")),
            (&label("paused"), &record("other", "--mode timed --paused")),
            (&label("trace"), &record("trace", "--mode trace --timebase cycles")),
        ])?;
        let calls = sum_column(&read_column(
            bench,
            "run",
            &workload.build_executable(bench, hook_kind)?,
            "calls",
        )?);
        ensure!(calls > 0.0, "no calls were recorded");
        score::print_value(&label("calls"), calls);

        score::check_at_most(&label("cycles / clock hooks"), cycles.seconds / clock.seconds, 1.05);
        let added = (ticks.seconds - plain.seconds) / (clock.seconds - plain.seconds);
        score::check_at_most(&label("ticks, added time / clock hooks'"), added, 1.0 / 3.0);
        score::check_at_most(&label("paused / empty hooks"), paused.seconds / empty.seconds, 1.1);
        score::check_at_most(&label("trace / cycles"), trace.seconds / cycles.seconds, 1.15);

        let longer = workload.create_job(bench, hook_kind, 2.0)?;
        let size = |options| {
            bench.create_record_job("other", options, &longer).measure()?;
            bench.measure_size_mib("other")
        };
        // A longer input may take more paths, which both modes store.
        let growth = (size("--mode trace")? - size(CYCLES)?)
            / (bench.measure_size_mib("trace")? - bench.measure_size_mib("run")?);
        score::check_at_most(&label("size of a timeline twice as long / default"), growth, 1.1);
    }
    Ok(())
}

/// Excludes gcc's `-finstrument-functions`: it times inlined functions, which perf cannot separate.
pub fn measure_accuracy(bench: &Bench, workload: &Workload) -> Result<()> {
    let plain = workload.create_job(bench, "plain", 1.0)?;
    let reference =
        profile::measure_perf_time(bench, &plain, &workload.build_executable(bench, "plain")?)?;
    bench
        .create_record_job("run", CYCLES, &workload.create_job(bench, "return", 1.0)?)
        .measure()?;
    let ours =
        read_column(bench, "run", &workload.build_executable(bench, "return")?, "self_seconds")?;
    score::check_at_most(
        "misattribution, %",
        profile::compute_misattribution(&ours, &reference),
        25.0,
    );
    let plain_seconds = plain.measure()?.seconds;
    for method in ["detailed", "summary"] {
        let options = format!("{CYCLES} --method {method}");
        bench
            .create_record_job("run", &options, &workload.create_job(bench, "return", 1.0)?)
            .measure()?;
        let times = read_column(
            bench,
            "run",
            &workload.build_executable(bench, "return")?,
            "self_seconds",
        )?;
        score::print_value(
            &format!("{method}: reported time / plain"),
            sum_column(&times) / plain_seconds,
        );
    }
    Ok(())
}

pub fn measure_stopwatch(bench: &Bench) -> Result<()> {
    for hook_kind in ["return", "functions"] {
        let executable = bench.build_target(&format!("{hook_kind}/synthetic"))?;
        let job = bench.create_job(&executable).args("stopwatch 50000");
        let external_seconds: f64 =
            bench.create_record_job("run", CYCLES, &job).output()?.trim().parse()?;
        let times = read_column(bench, "run", &executable, "total_seconds")?;
        let profiled_seconds = times.get("measured").context("the function was not recorded")?;
        score::print_value(
            &format!("{hook_kind}: one call, microseconds"),
            external_seconds / 50000.0 * 1e6,
        );
        let error = (profiled_seconds / external_seconds - 1.0).abs() * 100.0;
        score::check_at_most(&format!("{hook_kind}: error against clock_gettime, %"), error, 3.0);
    }
    Ok(())
}
