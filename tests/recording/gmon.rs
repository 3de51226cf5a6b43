use super::{compile_workload, record_case};
use crate::harness::{Sandbox, get_function_row, get_seconds, run_checked};
use callmon_format::gmon::{Sample, Writer};
use std::collections::BTreeMap;

/// A function's self seconds and calls, as GNU gprof reads them.
fn read_with_gprof(sandbox: &Sandbox, file: &str, name: &str) -> (f64, u64) {
    let flat = run_checked(sandbox.create_command("gprof").args(["-bp", "work", file]));
    let row = flat
        .lines()
        .find(|line| line.ends_with(&format!(" {name}")))
        .unwrap_or_else(|| panic!("{flat}"));
    let fields: Vec<_> = row.split_whitespace().collect();
    (fields[2].parse().unwrap(), fields[3].parse().unwrap())
}

#[test]
fn gprof_reads_the_same_calls_and_times_from_the_runtime_and_the_export() {
    for (flags, mode) in [
        (&["-pg"][..], "sampled"),
        (&["-pg", "-no-pie"], "sampled"),
        (&["-finstrument-functions"], "timed"),
    ] {
        let sandbox = compile_workload(flags);
        let flat = record_case(&sandbox, "shares", &["--mode", mode]);
        sandbox.run_callmon(&["export", "shares", "--to", "gmon", "-o", "exported"]);
        for file in ["gmon.out", "exported"] {
            let (self_seconds, calls) = read_with_gprof(&sandbox, file, "helper");
            assert!(
                (self_seconds - get_seconds(get_function_row(&flat, "helper"), "self")).abs()
                    <= 0.007,
                "{mode} {file}: {self_seconds}"
            );
            assert_eq!((calls, read_with_gprof(&sandbox, file, "tiny").1), (2, 1000));
        }
    }
}

/// A gmon.out by function, since the collectors may use different addresses within one.
struct GmonContents {
    period_line: String,
    self_seconds: BTreeMap<String, f64>,
    /// By `caller callee`.
    calls: BTreeMap<String, u64>,
}

fn read_contents(sandbox: &Sandbox, file: &str) -> GmonContents {
    let listing = run_checked(sandbox.create_command("gprof").args(["-bp", "program", file]));
    let period_line =
        listing.lines().find(|line| line.starts_with("Each sample")).unwrap().to_owned();
    let graph = sandbox.run_json_report(&["graph", file, "--exe", "program"]);
    let (mut self_seconds, mut calls) = (BTreeMap::new(), BTreeMap::new());
    for row in graph["functions"].as_array().unwrap() {
        let name = row["name"].as_str().unwrap();
        self_seconds.insert(name.to_owned(), get_seconds(row, "self"));
        for caller in row["callers"].as_array().unwrap() {
            let arc = caller["name"].as_str().zip(caller["calls"].as_u64());
            calls.extend(arc.map(|(caller, count)| (format!("{caller} {name}"), count)));
        }
    }
    GmonContents { period_line, self_seconds, calls }
}

/// Returns what the runtime's collector and the export's collector make of one run.
fn run_both_collectors(build_mode: &str, flags: &[&str], arguments: &[&str]) -> [GmonContents; 2] {
    let sandbox = Sandbox::new();
    let source = crate::harness::get_repository_path("tests/programs/recording/gmon_collectors.c");
    let mut compiler = sandbox.create_command(crate::harness::CALLMON);
    run_checked(
        compiler
            .env("CALLMON_MODE", build_mode)
            .arg("cc")
            .arg(source)
            .args(["-o", "program"])
            .args(flags),
    );
    sandbox.run_callmon(
        &[&["record", "-q", "-o", "run", "--mode", build_mode, "./program"], arguments].concat(),
    );
    sandbox.run_callmon(&["export", "run", "--to", "gmon", "-o", "exported"]);
    ["gmon.out", "exported"].map(|file| read_contents(&sandbox, file))
}

#[test]
fn both_collectors_agree_on_rate_calls_and_times() {
    // In the last case, the first session has the coarser resolution.
    for (build_mode, sessions) in
        [("sampled", &["sampled"][..]), ("timed", &["timed"]), ("timed", &["sampled", "timed"])]
    {
        let [runtime, export] = run_both_collectors(build_mode, &["-O0"], sessions);
        assert_eq!(runtime.period_line, export.period_line, "{sessions:?}");
        assert_eq!(runtime.calls, export.calls, "{sessions:?}");
        assert_eq!(runtime.calls["outer inner"], 7 * sessions.len() as u64);
        assert!(runtime.self_seconds["inner"] > 0.0, "{sessions:?}");
        let period_seconds: f64 = runtime.period_line.split(' ').nth(4).unwrap().parse().unwrap();
        for name in runtime.self_seconds.keys().chain(export.self_seconds.keys()) {
            let [left, right] =
                [&runtime, &export].map(|gmon| gmon.self_seconds.get(name).unwrap_or(&0.0));
            assert!(
                (left - right).abs() <= 2.5 * period_seconds,
                "{sessions:?} {name}: {left} and {right}"
            );
        }
    }
}

#[test]
fn only_the_export_recovers_the_caller_of_a_tail_call() {
    let [runtime, export] = run_both_collectors("sampled", &["-O2"], &["sampled"]);
    for (gmon, expected) in [(runtime, [Some(7), None]), (export, [None, Some(7)])] {
        assert_eq!(
            ["run_workload inner", "outer inner"].map(|arc| gmon.calls.get(arc).copied()),
            expected
        );
    }
}

#[test]
fn counts_may_exceed_the_field_widths() {
    let sandbox = compile_workload(&["-pg"]);
    let symbols = run_checked(sandbox.create_command("nm").arg("work"));
    let address = |name| {
        u64::from_str_radix(&symbols.lines().find(|line| line.ends_with(name)).unwrap()[..16], 16)
            .unwrap()
    };
    let (mut bytes, samples) =
        (Vec::new(), &mut [Sample { address: address(" tiny"), nanoseconds: 500_000_000_000 }]);
    Writer::new(|piece: &[u8]| bytes.extend(piece), 8, samples, 1_000_000).write_arc(
        address(" main"),
        address(" tiny"),
        3 << 32,
    );
    std::fs::write(sandbox.get_path("large"), bytes).unwrap();
    assert_eq!(read_with_gprof(&sandbox, "large", "tiny"), (500.0, 3 << 32));
}

#[test]
fn gmon_out_is_written_in_the_initial_directory_and_per_process_with_a_prefix() {
    let sandbox = compile_workload(&["-pg"]);
    let names = |prefix: &str| {
        let names = sandbox
            .get_path("")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with(prefix)).collect::<Vec<_>>()
    };
    for case in ["moves_away", "cleans_up", "with_child"] {
        let _ = std::fs::remove_file(sandbox.get_path("gmon.out"));
        record_case(&sandbox, case, &[]);
        assert_eq!(read_with_gprof(&sandbox, "gmon.out", "tiny").1, 1, "{case}");
    }
    assert!(names("gmon.out.").is_empty());
    run_checked(
        sandbox
            .create_command(crate::harness::CALLMON)
            .args(["record", "./work", "with_child"])
            .env("GMON_OUT_PREFIX", "mine"),
    );
    assert_eq!(names("mine.").len(), 2);
}
