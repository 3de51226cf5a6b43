//! Samples neither overflow the signal queue nor use up `RLIMIT_SIGPENDING`.

use super::assert_sampled;
use crate::harness::program::{TestProgram, USER_NAMESPACE, require_user_namespace};
use crate::harness::{assert_note, count_calls};
use serde_json::Value;

/// Returns `None` if the test is skipped.
fn record_under_limit(case: &str, options: &str) -> Option<Value> {
    require_user_namespace().then(|| {
        let flat = TestProgram::compile("safety/signal_queue.c", "-pg", "")
            .with_prefix(&format!("{USER_NAMESPACE} prlimit --sigpending=128"))
            .record_transparently(case, options);
        assert_eq!(count_calls(&flat, "leaf"), 1000);
        assert_sampled(&flat);
        flat
    })
}

#[test]
fn deep_stacks_survive_the_highest_sampling_rate() {
    if let Some(flat) = record_under_limit("deep_stacks", "--rate=20000") {
        assert_eq!(count_calls(&flat, "recurse"), 1800);
    }
}

#[test]
fn samples_do_not_accumulate_while_their_signal_is_blocked() {
    record_under_limit("blocked_by_syscall", "--rate=10000");
}

#[test]
fn a_program_can_fill_its_own_signal_queue() {
    record_under_limit("full_queue", "--rate=10000");
}

#[test]
fn threads_beyond_the_timer_quota_are_counted_and_reported() {
    if let Some(flat) = record_under_limit("many_threads", "") {
        assert_note(&flat, "RLIMIT_SIGPENDING");
    }
}
