//! The runtime does not kill, change or expose the profiled program. Most tests compare the exit
//! status and the output with those of a build without hooks, and then check exact call counts.

mod checkers;
mod files;
mod linkers;
mod memory;
mod seccomp;
mod signal_actions;
mod signal_queue;
mod signal_stacks;

use crate::harness::{get_function_row, get_seconds};
use serde_json::Value;

/// Asserts that the programs' function `spin_ms` has samples.
#[track_caller]
fn assert_sampled(flat: &Value) {
    assert!(get_seconds(get_function_row(flat, "spin_ms"), "total") > 0.0, "{flat:#}");
}
