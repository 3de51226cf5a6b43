//! Linking the runtime into cross builds, and symbolizing their profiles on the host.

use super::boards::{AARCH64, ARMV7, BOARDS, Board, create_callmon_command};
use crate::harness::{Sandbox, get_function_row, get_repository_path, run_checked};

/// Runs `callmon cc` with the board's gcc on a file of `tests/programs/arm`.
fn compile_with_wrapper(board: &Board, sandbox: &Sandbox, source: &str, flags: &[&str]) {
    // Built first, so that two tests do not build it concurrently.
    board.install_runtime();
    let source = get_repository_path("tests/programs/arm").join(source);
    run_checked(
        create_callmon_command(sandbox)
            .env("CALLMON_CC", board.get_tool_name("gcc"))
            .arg("cc")
            .arg(source)
            .args(flags),
    );
}

fn count_step_calls(board: &Board, sandbox: &Sandbox) -> serde_json::Value {
    run_checked(board.create_run_command(sandbox, "./program", None).env("CALLMON_OUT", "run"));
    get_function_row(&sandbox.run_json_report(&["flat", "run"]), "step")["calls"].clone()
}

fn get_source_path(name: &str) -> String {
    get_repository_path("tests/programs/arm").join(name).display().to_string()
}

#[test]
fn a_static_program_records_without_a_launcher() {
    for board in BOARDS {
        let sandbox = Sandbox::new();
        compile_with_wrapper(
            board,
            &sandbox,
            "host.c",
            &[&get_source_path("worker.c"), "-O2", "-static", "-o", "program"],
        );
        assert_eq!(count_step_calls(board, &sandbox), 1000);
    }
}

#[test]
fn a_library_records_in_a_plain_host_and_is_symbolized_from_a_sysroot() {
    for board in BOARDS {
        let sandbox = Sandbox::new();
        let library = sandbox.get_path("libworker.so").display().to_string();
        compile_with_wrapper(
            board,
            &sandbox,
            "worker.c",
            &["-O2", "-shared", "-fPIC", "-o", &library],
        );
        sandbox.compile(&board.get_tool_name("gcc"), "arm/host.c", "program", &[&library]);
        run_checked(
            board.create_run_command(&sandbox, "./program", None).env("CALLMON_OUT", "run"),
        );

        // Only the profile is copied from the board.
        std::fs::remove_dir_all(sandbox.get_path("run/.callmon-objects")).unwrap();
        let copy = sandbox.get_path("root").join(&library[1..]);
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::rename(&library, copy).unwrap();
        let flat = sandbox.run_json_report(&["flat", "run", "--sysroot", "root"]);
        assert_eq!(get_function_row(&flat, "step")["calls"], 1000);
    }
}

#[test]
fn code_with_checked_branch_targets_runs() {
    let sandbox = Sandbox::new();
    // Debian's start files have no landing pads.
    let flags = ["-O2", "-shared", "-fPIC", "-nostartfiles", "-mbranch-protection=standard"];
    compile_with_wrapper(
        &AARCH64,
        &sandbox,
        "worker.c",
        &[&flags[..], &["-o", "worker.so"]].concat(),
    );
    let notes = run_checked(sandbox.create_command("readelf").args(["-n", "worker.so"]));
    assert!(notes.contains("BTI"), "{notes}");
    sandbox.compile(&AARCH64.get_tool_name("gcc"), "arm/host.c", "program", &["./worker.so"]);
    run_checked(&mut AARCH64.create_record_command(&sandbox, "sampled"));
    assert_eq!(get_function_row(&sandbox.run_json_report(&["flat", "run"]), "step")["calls"], 1000);
}

#[test]
fn clangs_plain_mcount_is_counted_on_armv7() {
    let archive = ARMV7.install_runtime().join("lib/libcallmon.a").display().to_string();
    for instruction_set in ["-marm", "-mthumb"] {
        let sandbox = Sandbox::new();
        let flags = [
            &get_source_path("worker.c"),
            "--target=arm-linux-gnueabihf",
            instruction_set,
            "-O2",
            "-pg",
            &archive,
        ];
        sandbox.compile("clang", "arm/host.c", "program", &flags);
        assert_eq!(count_step_calls(&ARMV7, &sandbox), 1000);
        let graph = sandbox.run_callmon(&["graph", "run", "--format", "csv"]);
        assert!(
            graph.lines().any(|line| line.contains("worker") && line.contains("step")),
            "{graph}"
        );
    }
}

#[test]
fn the_wrappers_make_an_instrumented_resolver_safe_on_armv7() {
    let sandbox = Sandbox::new();
    let resolver_flag = "-DRESOLVER=COUNTED";
    compile_with_wrapper(
        &ARMV7,
        &sandbox,
        "../hazards/early_library.c",
        &[resolver_flag, "-shared", "-fPIC", "-o", "early.so"],
    );
    compile_with_wrapper(
        &ARMV7,
        &sandbox,
        "../hazards/early.c",
        &[resolver_flag, "./early.so", "-o", "program"],
    );
    run_checked(
        ARMV7
            .create_run_command(&sandbox, "./program", None)
            .arg("around_main")
            .env("CALLMON_OUT", "run"),
    );
    assert_eq!(get_function_row(&sandbox.run_json_report(&["flat", "run"]), "seven")["calls"], 1);
}
