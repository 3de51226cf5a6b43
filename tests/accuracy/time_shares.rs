//! Time is attributed to the code that used it. The reference is the program's own CPU clock,
//! which other processes do not advance, and the tolerances cover the sampling error.

use crate::harness::program::{TIMED, TestProgram};
use crate::harness::{assert_note, count_calls, get_function_row, get_seconds};
use serde_json::Value;

const SOURCE: &str = "accuracy/shares.c";

/// Returns the program's own measurements and the flat report.
fn record_case(case: &str, options: &str) -> (Value, Value) {
    let program = TestProgram::compile(SOURCE, "-pg", "");
    let measured = serde_json::from_str(&program.record(case, options)).unwrap();
    (measured, program.read_flat_report())
}

fn get_total_seconds(flat: &Value, name: &str) -> f64 {
    get_seconds(get_function_row(flat, name), "total")
}

/// Compares the share of `first` in the time of `first` and `second`. Returns the ratio of their
/// reported time to their measured time.
fn check_share(case: &str, options: &str, tolerance: f64) -> f64 {
    let (measured, flat) = record_case(case, options);
    let expected = ["first", "second"].map(|name| measured[name].as_f64().unwrap());
    let actual = ["first", "second"].map(|name| get_total_seconds(&flat, name));
    let get_share = |[first, second]: [f64; 2]| first / (first + second);
    let error = get_share(actual) - get_share(expected);
    assert!(error.abs() < tolerance, "{case}: expected {expected:?}, actual {actual:?}");
    actual.iter().sum::<f64>() / expected.iter().sum::<f64>()
}

#[test]
fn a_signal_handler_is_not_charged_for_the_interrupted_code() {
    let (_, flat) = record_case("signal_handler", "");
    assert!(count_calls(&flat, "handle_timer") > 10, "{flat:#}");
    assert!(
        get_total_seconds(&flat, "handle_timer") < 0.1 * get_seconds(&flat, "total"),
        "{flat:#}"
    );
}

#[test]
fn unwinding_is_not_charged_to_deep_stacks() {
    check_share("deep_unwinding", "--rate=10000", 0.1);
}

#[test]
fn hooks_are_not_charged_to_an_empty_function() {
    let (_, flat) = record_case("empty_function", "");
    let caller_seconds = get_total_seconds(&flat, "compute_and_call");
    assert!(get_total_seconds(&flat, "leaf") < 0.2 * caller_seconds, "{flat:#}");
}

#[test]
fn short_bursts_between_sleeps_have_their_share() {
    check_share("short_bursts", "", 0.15);
}

#[test]
fn sampling_continues_after_glibc_starts_a_helper_thread() {
    for case in ["timer_thread", "aio_thread", "resolver_thread"] {
        let sampled_ratio = check_share(case, "", 0.2);
        assert!((0.7..1.3).contains(&sampled_ratio), "{case}: {sampled_ratio}");
    }
}

#[test]
fn user_and_system_time_match_getrusage() {
    let (measured, flat) = record_case("user_and_system", "");
    for key in ["user", "system"] {
        let error = get_seconds(&flat, key) - get_seconds(&measured, key);
        assert!(error.abs() < 0.15 * get_seconds(&flat, "cpu"), "{key}: {measured} {flat:#}");
    }
}

#[test]
fn preemption_inside_hooks_is_not_charged_to_call_heavy_code() {
    let program = TestProgram::compile(SOURCE, TIMED.0, "");
    program.record("shared_core", TIMED.1);
    let flat = program.read_flat_report();
    assert_eq!(count_calls(&flat, "leaf"), 4_000_000);
    assert_note(&flat, "preempted");
    // Without hooks, `call_leaf` executes about a twentieth of the instructions of `first`.
    assert!(
        get_total_seconds(&flat, "call_leaf") < 0.6 * get_total_seconds(&flat, "first"),
        "{flat:#}"
    );
}
