//! The program runs to completion even if its profile cannot be stored.

use super::compile_workload;
use crate::harness::program::require_root;
use crate::harness::{
    Sandbox, assert_note, count_calls, decode_utf8, get_runtime_directory, run_checked,
    run_unchecked,
};
use std::os::unix::fs::{PermissionsExt, symlink};

/// Runs a script that ends by starting the program, and returns the runtime's only warning.
fn capture_warning(sandbox: &Sandbox, shell: &[&str], script: &str) -> String {
    let output = run_unchecked(
        sandbox
            .create_command(shell[0])
            .args(&shell[1..])
            .args(["-ec", script])
            .env("RUNTIME", get_runtime_directory().join("lib/libcallmon.so")),
    );
    let stderr = decode_utf8(&output.stderr);
    assert!(output.status.success() && stderr.lines().count() == 1, "{}: {stderr}", output.status);
    stderr
}

fn compile_arcs_program(hooks: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile("gcc", "recording/arcs.c", "arcs", &[hooks]);
    sandbox
}

fn assert_all_calls_are_recorded_or_counted_as_lost(sandbox: &Sandbox) {
    let flat = sandbox.run_json_report(&["flat", "run"]);
    assert_note(&flat, "calls were lost");
    assert_eq!(
        flat["total_calls"].as_u64().unwrap() + flat["lost"]["calls"].as_u64().unwrap(),
        1500 * 20 + 1501
    );
}

#[test]
fn a_file_size_limit_loses_calls_and_reports_their_count() {
    for (hooks, mode) in [("-pg", "sampled"), ("-finstrument-functions", "timed")] {
        let sandbox = compile_arcs_program(hooks);
        let script = format!(
            "ulimit -f 64; CALLMON_MODE={mode} CALLMON_OUT=run LD_PRELOAD=$RUNTIME ./arcs 20"
        );
        assert!(capture_warning(&sandbox, &["bash"], &script).contains("file size limit"));
        assert_all_calls_are_recorded_or_counted_as_lost(&sandbox);
        assert!(
            capture_warning(&sandbox, &["bash"], &script.replace("64", "0"))
                .contains("file size limit")
        );
    }
}

#[test]
fn a_full_disk_causes_no_sigbus() {
    let sandbox = compile_arcs_program("-pg");
    let script = "mkdir small; mount -t tmpfs -o size=128k none small; (cd small; CALLMON_OUT=run LD_PRELOAD=$RUNTIME ../arcs 20); cp -r small/run .";
    assert!(
        capture_warning(&sandbox, &["unshare", "--map-root-user", "--mount", "sh"], script)
            .contains("the disk is full")
    );
    assert_all_calls_are_recorded_or_counted_as_lost(&sandbox);
}

fn compile_starved_program() -> Sandbox {
    let (sandbox, archive) = (Sandbox::new(), get_runtime_directory().join("lib/libcallmon.a"));
    sandbox.compile("gcc", "recording/starved.c", "starved", &["-pg", archive.to_str().unwrap()]);
    sandbox
}

#[test]
fn recording_resumes_after_descriptor_exhaustion() {
    let sandbox = compile_starved_program();
    let script = "ulimit -Sf 32; ./starved for_a_while";
    assert!(capture_warning(&sandbox, &["bash"], script).contains("too many open files"));
    assert_eq!(count_calls(&sandbox.run_json_report(&["flat"]), "afterwards"), 2000);
}

#[test]
fn an_old_kernel_needs_no_descriptor_and_causes_no_sigbus() {
    let sandbox = compile_starved_program();
    run_checked(sandbox.create_command("./starved").arg("on_old_kernel"));
    assert_eq!(count_calls(&sandbox.run_json_report(&["flat"]), "starved"), 2000);
    let script =
        "mkdir small; mount -t tmpfs -o size=64k none small; cd small; ../starved on_old_kernel";
    let shell = ["unshare", "--map-root-user", "--mount", "sh"];
    assert!(capture_warning(&sandbox, &shell, script).contains("the disk is full"));
}

#[test]
fn a_child_with_its_parents_pid_gets_its_own_file() {
    let (sandbox, archive) = (Sandbox::new(), get_runtime_directory().join("lib/libcallmon.a"));
    sandbox.compile("gcc", "recording/same_pid.c", "program", &["-pg", archive.to_str().unwrap()]);
    run_checked(sandbox.create_command("unshare").args([
        "--map-root-user",
        "--pid",
        "--fork",
        "./program",
    ]));
    assert_eq!(count_calls(&sandbox.run_json_report(&["flat"]), "in_child"), 10);
}

#[test]
fn an_unwritable_directory_prints_one_warning() {
    let script = "here=$PWD; cd /proc; LD_PRELOAD=$RUNTIME $here/work with_child";
    assert!(
        capture_warning(&compile_workload(&["-pg"]), &["sh"], script)
            .contains("cannot write a profile in /proc/callmon.data")
    );
}

#[test]
fn existing_symlinks_are_not_followed() {
    let sandbox = compile_workload(&["-pg"]);
    std::fs::create_dir(sandbox.get_path("link_directory")).unwrap();
    std::fs::write(sandbox.get_path("link_target"), "unchanged").unwrap();
    for (link, target) in [
        ("gmon.out", "link_target"),
        ("flame.svg", "link_target"),
        ("callmon.data", "link_directory"),
    ] {
        symlink(target, sandbox.get_path(link)).unwrap();
    }
    assert!(
        capture_warning(&sandbox, &["sh"], "LD_PRELOAD=$RUNTIME ./work few_calls")
            .contains("(ENOTDIR)")
    );
    assert!(sandbox.run_failing_callmon(&["record", "./work", "few_calls"]).contains("is a link"));
    sandbox.run_callmon(&["record", "-o", "run", "./work", "few_calls"]);
    sandbox.run_callmon(&["flame", "run"]);
    assert_eq!(std::fs::read_to_string(sandbox.get_path("link_target")).unwrap(), "unchanged");
    assert_eq!(
        (
            sandbox.get_path("link_directory").read_dir().unwrap().count(),
            count_calls(&sandbox.run_json_report(&["flat", "run"]), "tiny")
        ),
        (0, 100)
    );
}

#[test]
fn a_setuid_program_ignores_the_variables() {
    if !require_root() {
        return;
    }
    let sandbox = compile_workload(&[
        "-pg",
        get_runtime_directory().join("lib/libcallmon.a").to_str().unwrap(),
    ]);
    std::os::unix::fs::chown(sandbox.get_path("work"), Some(65534), None).unwrap();
    for (name, mode) in [("work", 0o4755), ("", 0o777)] {
        std::fs::set_permissions(sandbox.get_path(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    let output = run_unchecked(
        sandbox
            .create_command(crate::harness::CALLMON)
            .args(["record", "-o", "run", "./work", "few_calls"])
            .env("GMON_OUT_PREFIX", "x"),
    );
    assert!(
        output.status.success() && decode_utf8(&output.stderr).contains("setuid"),
        "{output:?}"
    );
    assert_eq!(
        (
            sandbox.get_path("").read_dir().unwrap().count(),
            sandbox.get_path("run").read_dir().unwrap().count()
        ),
        (2, 0)
    );
}
