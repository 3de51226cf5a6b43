//! ThreadSanitizer and Memcheck report the program's errors, and none in the runtime.

use crate::harness::{
    CALLMON, Sandbox, count_calls, decode_utf8, get_repository_path, run_checked, run_unchecked,
};

const ERROR_STATUS: i32 = 66;

/// `faulty_case` must make the checker print `expected_error`.
fn check_reports(flags: &[&str], command: &[&str], faulty_case: &str, expected_error: &str) {
    let (sandbox, source) =
        (Sandbox::new(), get_repository_path("tests/programs/safety/checked.c"));
    let mut compiler = sandbox.create_command(CALLMON);
    run_checked(compiler.args(["cc", "-O1", "-g", "-w", "-pthread"]).args(flags).arg(source));
    let run_case = |case: &str| {
        let mut checker = sandbox.create_command("timeout");
        checker.args(["-sKILL", "60"]).args(command).args(["./a.out", case]);
        let output = run_unchecked(checker.env("CALLMON_OUT", case));
        (output.status.code(), decode_utf8(&output.stderr))
    };
    assert_eq!(run_case("correct"), (Some(0), String::new()));
    assert_eq!(count_calls(&sandbox.run_json_report(&["flat", "correct"]), "leaf"), 20);
    let (status, stderr) = run_case(faulty_case);
    assert!(status == Some(ERROR_STATUS) && stderr.contains(expected_error), "{status:?} {stderr}");
}

/// Older versions of ThreadSanitizer reject the address layout of a high `vm.mmap_rnd_bits`.
const WITHOUT_ASLR: [&str; 2] = ["setarch", "-R"];

#[test]
fn static_thread_sanitizer_reports_only_the_programs_race() {
    let flags = ["-fsanitize=thread", "-static-libtsan"];
    check_reports(&flags, &WITHOUT_ASLR, "data_race", "write_shared_value");
}

#[test]
fn shared_thread_sanitizer_reports_only_the_programs_race() {
    check_reports(&["-fsanitize=thread"], &WITHOUT_ASLR, "data_race", "write_shared_value");
}

#[test]
fn memcheck_reports_only_the_programs_overflow() {
    let command = ["valgrind", "-q", &format!("--error-exitcode={ERROR_STATUS}")];
    check_reports(&[], &command, "heap_overflow", "Invalid read of size 1");
}
