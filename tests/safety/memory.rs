//! The runtime's mappings are small, and do not make the program exceed its memory limits.

use super::assert_sampled;
use crate::harness::program::{
    SAMPLED, TIMED, TestProgram, USER_NAMESPACE, require_root, require_user_namespace,
};
use crate::harness::{count_calls, run_checked};

const SOURCE: &str = "safety/memory_limits.c";

fn check_memory_locking(program: &TestProgram) {
    for case in ["lock_current", "lock_future", "lock_all", "lock_on_fault"] {
        let flat = program.record_transparently(case, "");
        assert_eq!(count_calls(&flat, "leaf"), 1000 + 1024 + 2 * 8 + 1, "{case}");
        assert_sampled(&flat);
    }
}

#[test]
fn mlockall_succeeds_under_the_default_limit() {
    if require_user_namespace() {
        let prefix = format!("{USER_NAMESPACE} prlimit --memlock={}", 8 << 20);
        check_memory_locking(&TestProgram::compile(SOURCE, "-pg", "").with_prefix(&prefix));
    }
}

#[test]
fn mlockall_as_root_keeps_the_resident_set_small() {
    if require_root() {
        check_memory_locking(&TestProgram::compile_linked(SOURCE, "-pg", ""));
    }
}

#[test]
fn a_thousand_threads_start_under_an_address_space_limit() {
    // Timed mode also maps a shadow stack for each thread.
    for ((hook_flags, mode), limit_mib) in [(SAMPLED, 512), (TIMED, 768)] {
        let flat = TestProgram::compile(SOURCE, hook_flags, "")
            .with_prefix(&format!("prlimit --as={}", limit_mib << 20))
            .record_transparently("many_threads", mode);
        assert_eq!(count_calls(&flat, "leaf"), 2000, "{mode}");
    }
}

#[test]
fn thousands_of_manual_sessions_use_bounded_memory() {
    let program = TestProgram::compile_linked("safety/sessions.c", TIMED.0, "-DMANUAL");
    run_checked(program.create_command("./program").arg("many_sessions"));
    assert_eq!(count_calls(&program.sandbox.run_json_report(&["flat", "dump"]), "leaf"), 10);
}
