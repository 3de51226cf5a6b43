//! Calls are counted exactly under a seccomp filter that kills on any unexpected system call.

use crate::harness::program::{SAMPLED, TIMED, TestProgram};
use crate::harness::{assert_note, count_calls};
use serde_json::Value;

/// Returns the flat report of the last case in sampled mode.
fn check_cases(cases: &[&str]) -> Value {
    let (source, mut flat) = ("safety/seccomp.c", Value::Null);
    for (program, mode) in [
        (TestProgram::compile_linked(source, TIMED.0, "-lseccomp"), TIMED.1),
        (TestProgram::compile(source, SAMPLED.0, "-lseccomp"), SAMPLED.1),
    ] {
        for case in cases {
            flat = program.record_transparently(case, mode);
            assert_eq!(count_calls(&flat, "leaf"), 3024, "{case} {mode}: {}", flat["notes"]);
        }
    }
    flat
}

#[test]
fn an_allow_list_is_detected_in_prctl_syscall_and_libseccomp() {
    check_cases(&["by_prctl", "by_syscall", "by_libseccomp"]);
}

#[test]
fn a_filter_without_sigreturn_stops_sampling_with_a_note() {
    assert_note(&check_cases(&["without_sigreturn"]), "seccomp");
}

#[test]
fn tables_grow_under_a_filter_without_mmap() {
    check_cases(&["without_mmap"]);
}

#[test]
fn calls_are_counted_in_strict_mode() {
    check_cases(&["strict_mode"]);
}

#[test]
fn tsync_applies_a_filter_to_a_running_thread() {
    check_cases(&["thread_sync"]);
}

#[test]
fn a_thread_can_start_under_a_filter() {
    check_cases(&["thread_afterwards"]);
}

#[test]
fn a_process_can_fork_under_a_filter() {
    check_cases(&["fork_afterwards"]);
}

#[test]
fn calls_are_counted_under_a_filter_that_returns_errors() {
    check_cases(&["failing_calls"]);
}

#[test]
fn a_second_filter_can_be_installed() {
    check_cases(&["stacked_filters"]);
}
