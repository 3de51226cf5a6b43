//! `callmon gprof`, and gmon.out files in the other reports. GNU gprof is the oracle.

mod command_line;
mod corrections;
mod estimates;
mod formats;
mod gmon_file;
mod invalid_input;
mod programs;
mod runs;

use crate::harness::{CALLMON, Sandbox, decode_utf8, run_checked, run_unchecked};

/// Builds a program of `tests/programs/gprof` as a.out, and runs it to get glibc's gmon.out.
fn build_and_run(compiler: &str, source: &str, flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    let flags = [&["-pg"], flags].concat();
    let program = sandbox.compile(compiler, &format!("gprof/{source}"), "a.out", &flags);
    run_checked(&mut sandbox.create_command(program));
    sandbox
}

fn split_fields(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

#[track_caller]
fn run_gprof(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.run_callmon(&split_fields(&format!("gprof -b {arguments}")))
}

/// The oracle is kept from reading uninitialised memory, which its `-R` does.
#[track_caller]
fn run_gnu_gprof(sandbox: &Sandbox, program: &str, arguments: &str) -> String {
    run_checked(
        sandbox
            .create_command(program)
            .env("MALLOC_PERTURB_", "255")
            .arg("-b")
            .args(split_fields(arguments)),
    )
}

#[track_caller]
fn assert_matches_gnu(sandbox: &Sandbox, program: &str, option_sets: &[&str]) {
    for options in option_sets {
        let (actual, expected) =
            (run_gprof(sandbox, options), run_gnu_gprof(sandbox, program, options));
        assert!(!expected.is_empty(), "`{options}` prints nothing");
        let difference =
            actual.lines().zip(expected.lines()).find(|(actual, expected)| actual != expected);
        assert_eq!(difference, None, "with `{options}`");
        assert!(
            actual == expected,
            "with `{options}` one listing is longer:\n{actual}\n{expected}"
        );
    }
}

/// The self seconds and the calls in a row of the flat profile.
#[track_caller]
fn parse_flat_row(listing: &str, name: &str) -> (f64, Option<u64>) {
    let row = listing.lines().find(|line| line.ends_with(&format!("  {name}")));
    let fields = split_fields(row.unwrap_or_else(|| panic!("no row for {name} in\n{listing}")));
    (fields[2].parse().unwrap(), fields[3].parse().ok())
}

fn capture_stderr(sandbox: &Sandbox, arguments: &str) -> String {
    decode_utf8(
        &run_unchecked(sandbox.create_command(CALLMON).args(split_fields(arguments))).stderr,
    )
}
