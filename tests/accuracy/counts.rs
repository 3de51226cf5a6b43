//! Every call is counted once, or its loss is reported.

use super::compile_plugin_host;
use crate::harness::program::{SAMPLED, TIMED, TestProgram, require_user_namespace};
use crate::harness::{CALLMON, assert_note, count_calls, decode_utf8, run_unchecked};

#[test]
fn calls_during_session_switches_are_counted_once() {
    for (hook_flags, mode) in [SAMPLED, TIMED] {
        let program = TestProgram::compile_linked("safety/sessions.c", hook_flags, "");
        let expected_calls: u64 =
            program.record("concurrent_switches", mode).trim().parse().unwrap();
        assert_eq!(count_calls(&program.read_flat_report(), "leaf"), expected_calls, "{mode}");
    }
}

#[test]
fn calls_in_a_deepbind_library_are_counted() {
    for (hook_flags, mode) in [SAMPLED, TIMED] {
        let program = compile_plugin_host(hook_flags, hook_flags);
        for case in ["deep_bind", "lazy_deep_bind"] {
            program.record(case, mode);
            assert_eq!(
                count_calls(&program.read_flat_report(), "plugin_leaf"),
                100,
                "{case} {mode}"
            );
        }
    }
}

#[test]
fn calls_in_a_dlmopen_namespace_are_counted_or_reported() {
    let program = compile_plugin_host("-pg", "-pg");
    program.record("new_namespace", "");
    let flat = program.read_flat_report();
    if count_calls(&flat, "plugin_leaf") != 100 {
        assert_note(&flat, "plugin.so were not counted");
    }
}

/// The child must be reported by one of `expected_names`.
fn check_unrecorded_child(cases: &[&str], expected_names: &[&str]) {
    let program = TestProgram::compile("safety/children.c", "-pg", "");
    std::fs::hard_link(program.sandbox.get_path("program"), program.sandbox.get_path("worker"))
        .unwrap();
    for case in cases {
        program.record(case, "");
        let notes = program.read_flat_report()["notes"].to_string();
        let is_reported = |name| notes.contains(&format!("{name} was not recorded"));
        assert!(expected_names.iter().any(is_reported), "{case}: {notes}");
    }
}

#[test]
fn a_child_with_its_own_environment_is_reported() {
    let cases = ["spawn_with_environment", "execle_with_environment", "execv_after_clearenv"];
    check_unrecorded_child(&cases, &["worker"]);
}

#[test]
fn a_shell_command_without_the_preload_variable_is_reported() {
    check_unrecorded_child(&["system_after_unsetenv"], &["worker", "sh"]);
}

#[test]
fn children_that_find_the_disk_full_are_reported_with_one_warning() {
    if !require_user_namespace() {
        return;
    }
    let program = TestProgram::compile("safety/children.c", "-pg", "");
    let script = "mkdir disk; mount -t tmpfs -o size=96k none disk
                  \"$0\" record -q -o disk/run ./program exiting; cp -r disk/run .";
    let mut command = program.create_command("unshare");
    let output =
        run_unchecked(command.args(["--map-root-user", "--mount", "sh", "-ec", script, CALLMON]));
    let stderr = decode_utf8(&output.stderr);
    assert!(output.status.success() && stderr.lines().count() == 1, "{output:?}");
    let flat = program.read_flat_report();
    assert!((1..400).contains(&count_calls(&flat, "leaf")), "{flat:#}");
    assert_note(&flat, "process");
}
