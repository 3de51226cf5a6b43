//! What each mode records on the boards, as the host reads it.

use super::boards::{AARCH64, ARMV7, BOARDS, Board};
use crate::harness::{Sandbox, get_function_row, run_checked};
use serde_json::Value;

/// The functions of `frames.c`, each of which is called only by the one before.
const CHAIN: &str = "main;raises;handler;sorts;compare;other_twin;twin;switching;crowded;\
                     realigned;growing;large;varied;floating;leaf";

fn compile_frames_program(sandbox: &Sandbox, compiler: &[&str], flags: &[&str]) {
    sandbox.compile(compiler[0], "arm/frames.c", "program", &[&compiler[1..], flags].concat());
}

/// Returns the sampled stacks, reduced to the functions of `CHAIN`, without the empty ones.
fn list_program_stacks(sandbox: &Sandbox) -> Vec<String> {
    let folded = sandbox.run_callmon(&["flame", "run", "--folded"]);
    let stacks = folded.lines().map(|line| {
        let frames = line.rsplit_once(' ').unwrap().0.split(';');
        frames
            .filter(|frame| CHAIN.split(';').any(|name| name == *frame))
            .collect::<Vec<_>>()
            .join(";")
    });
    stacks.filter(|stack| !stack.is_empty()).collect()
}

#[track_caller]
fn assert_counts(flat: &Value, stdout: &str) {
    let round_count: u64 = stdout.trim().parse().unwrap();
    for (name, calls_per_round) in [("other_twin", 10), ("twin", 10), ("varied", 10), ("leaf", 20)]
    {
        assert_eq!(get_function_row(flat, name)["calls"], round_count * calls_per_round, "{name}");
    }
}

fn assert_complete_stacks(board: &Board) {
    let sandbox = Sandbox::new();
    let builds = [&["-O2"][..], &["-Os", "-pg"], &["-O0"]].into_iter().cycle();
    let compilers = board.compilers.iter().flat_map(|compiler| [compiler.c; 2]);
    for (compiler, flags) in compilers.zip(builds) {
        compile_frames_program(&sandbox, compiler, flags);
        // Otherwise qemu delivers signals only after branches. The variable has had two names.
        let single_step_variables = [("QEMU_SINGLESTEP", "1"), ("QEMU_ONE_INSN_PER_TB", "1")];
        run_checked(board.create_record_command(&sandbox, "sampled").envs(single_step_variables));
        let stacks = list_program_stacks(&sandbox);
        let is_complete = |stack: &String| CHAIN.starts_with(stack.as_str());
        assert!(stacks.iter().all(is_complete), "{compiler:?} {flags:?}: {stacks:#?}");
        // With hooks, most samples are overhead.
        let is_deep = stacks.iter().any(|stack| stack.contains("realigned"));
        assert!(is_deep || flags.contains(&"-pg"), "{compiler:?} {flags:?}: {stacks:#?}");
    }
}

#[test]
fn aarch64_samples_have_complete_stacks_at_every_instruction() {
    assert_complete_stacks(&AARCH64);
}

#[test]
fn armv7_samples_have_complete_stacks_at_every_instruction() {
    assert_complete_stacks(&ARMV7);
}

#[test]
fn frame_pointers_are_used_without_unwind_tables() {
    let no_tables =
        ["-O1", "-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];
    let (a64, a32) = (AARCH64.compilers, ARMV7.compilers);
    for (board, compiler) in
        [(&AARCH64, &a64[2]), (&ARMV7, &a32[1]), (&ARMV7, &a32[2]), (&ARMV7, &a32[3])]
    {
        let (sandbox, compiler) = (Sandbox::new(), compiler.c);
        sandbox.compile(
            compiler[0],
            "arm/endless.c",
            "program",
            &[&compiler[1..], &no_tables].concat(),
        );
        run_checked(&mut board.create_record_command(&sandbox, "sampled"));
        let folded = sandbox.run_callmon(&["flame", "run", "--folded"]);
        assert!(folded.contains("main;outer;inner;spins"), "{compiler:?}: {folded}");
    }
}

#[test]
fn timed_mode_has_exact_paths_on_a_clock_that_the_core_supports() {
    for (board, clock) in [(&AARCH64, "cycles"), (&ARMV7, "nanoseconds")] {
        let sandbox = Sandbox::new();
        compile_frames_program(&sandbox, board.compilers[0].c, &["-O2", "-finstrument-functions"]);
        for (mode, timebase) in [("timed", "best"), ("trace", "cycles"), ("timed", "ticks")] {
            let stdout = run_checked(
                board.create_record_command(&sandbox, mode).env("CALLMON_TIMEBASE", timebase),
            );
            let (flat, stacks) =
                (sandbox.run_json_report(&["flat", "run"]), list_program_stacks(&sandbox));
            assert_counts(&flat, &stdout);
            assert!(stacks.iter().all(|stack| CHAIN.starts_with(stack)), "{stacks:#?}");
            assert!(
                get_function_row(&flat, "busy_handler")["max_seconds"].as_f64().unwrap() > 0.02,
                "{flat:#}"
            );
            let clock = if timebase == "ticks" { timebase } else { clock };
            assert!(flat["clock"].to_string().contains(clock), "{}", flat["clock"]);
        }
    }
}

#[test]
fn gmon_out_is_read_by_callmon_and_by_the_cross_gprof() {
    for (board, hooks) in
        BOARDS.iter().flat_map(|board| [(board, "-pg"), (board, "-finstrument-functions")])
    {
        let sandbox = Sandbox::new();
        compile_frames_program(&sandbox, board.compilers[0].c, &["-O2", hooks]);
        let stdout = run_checked(&mut board.create_record_command(&sandbox, "sampled"));
        assert_counts(&sandbox.run_json_report(&["flat", "run"]), &stdout);
        assert_counts(&sandbox.run_json_report(&["flat", "gmon.out", "--exe", "program"]), &stdout);

        let listing = run_checked(
            sandbox.create_command(board.get_tool_name("gprof")).args(["-bp", "program"]),
        );
        let row = listing.lines().find(|line| line.ends_with(" sorts")).unwrap();
        assert_eq!(row.split_whitespace().nth(3), Some(stdout.trim()), "{listing}");
    }
}

#[test]
fn counts_are_exact_with_large_pages() {
    let sandbox = Sandbox::new();
    compile_frames_program(&sandbox, AARCH64.compilers[0].c, &["-O2", "-pg"]);
    for size in ["16384", "65536"] {
        let mut command = AARCH64.create_record_command(&sandbox, "sampled");
        let stdout = run_checked(command.env("QEMU_PAGESIZE", size).arg(size));
        assert_counts(&sandbox.run_json_report(&["flat", "run"]), &stdout);
    }
}
