//! Files that cannot be used get a message that names the cause.

use super::gmon_file::{GmonFile, Layout};
use super::{build_and_run, run_gprof};
use crate::harness::{CALLMON, Sandbox, decode_utf8, run_checked, run_unchecked};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

#[track_caller]
fn assert_rejected(sandbox: &Sandbox, executable: &str, profile: &str, cause: &str) {
    for command in [&["gprof", executable, profile][..], &["flat", profile, "--exe", executable]] {
        let message = sandbox.run_failing_callmon(command);
        assert!(message.contains(cause), "{command:?}: {message}");
    }
}

#[test]
fn a_profile_of_another_program_or_build_is_rejected() {
    let sandbox = build_and_run("gcc", "cycles.c", &[]);
    for (compiler, source, flag) in [
        ("gcc", "gprof/clones.c", "-O0"),
        ("gcc", "gprof/cycles.c", "-O1"),
        ("gcc", "gprof/cycles.c", "-no-pie"),
        ("aarch64-linux-gnu-gcc", "gprof/cycles.c", "-O0"),
        ("arm-linux-gnueabihf-gcc", "gprof/cycles.c", "-O0"),
    ] {
        sandbox.compile(compiler, source, "other", &["-pg", flag]);
        assert_rejected(&sandbox, "other", "gmon.out", "gmon.out does not belong to other");
    }
}

#[test]
fn a_stripped_executable_is_rejected_without_its_debug_file() {
    let sandbox = build_and_run("gcc", "cycles.c", &["-g"]);
    run_checked(sandbox.create_command("strip").args(["a.out", "-o", "bare"]));
    assert_rejected(&sandbox, "bare", "gmon.out", "bare is stripped");

    run_checked(sandbox.create_command("objcopy").args([
        "--only-keep-debug",
        "a.out",
        "bare.debug",
    ]));
    run_checked(sandbox.create_command("objcopy").args(["--add-gnu-debuglink=bare.debug", "bare"]));
    assert_eq!(run_gprof(&sandbox, "-l bare"), run_gprof(&sandbox, "-l a.out"));
}

#[test]
fn truncated_and_foreign_files_are_rejected() {
    let sandbox = build_and_run("gcc", "cycles.c", &[]);
    let file = GmonFile::new(&sandbox).with_calls("main", "spin", 1);
    for complete in
        [Layout::Tagged, Layout::OldBsd, Layout::Bsd44].map(|layout| file.encode_file(layout))
    {
        for length in [30, 200, complete.len() - 1] {
            std::fs::write(sandbox.get_path("partial"), &complete[..length]).unwrap();
            assert_rejected(&sandbox, "a.out", "partial", "truncated");
        }
    }
    std::fs::write(sandbox.get_path("notes"), "These are notes, and not a profile of anything.")
        .unwrap();
    assert_rejected(&sandbox, "a.out", "notes", "neither a gmon.out nor");
    assert_rejected(&sandbox, "notes", "gmon.out", "not an ELF file");
}

#[test]
fn corrupt_files_never_crash() {
    let sandbox = build_and_run("gcc", "cycles.c", &[]);
    let mut file =
        GmonFile::new(&sandbox).with_calls("main", "odd", 3).with_calls("odd", "even", 2);
    (file.bins, file.blocks) = (vec![7; 8], vec![(file.functions["odd"], 5)]);
    let mut random = TestRng::from_seed(RngAlgorithm::XorShift, &[7; 16]);
    for layout in [Layout::Tagged, Layout::OldBsd, Layout::Bsd44]
        .repeat(crate::harness::get_iteration_count("CALLMON_FUZZ_CASES", 75) as usize / 3)
    {
        let mut bytes = file.encode_file(layout);
        let (offset, length) =
            (random.next_u32() as usize % bytes.len(), random.next_u32() % 8 + 1);
        let filler = [0, 0xff, random.next_u32() as u8][random.next_u32() as usize % 3];
        bytes.iter_mut().skip(offset).take(length as usize).for_each(|byte| *byte = filler);
        std::fs::write(sandbox.get_path("gmon.out"), &bytes).unwrap();
        for command in [&["gprof", "-p", "-q", "-l", "-r"][..], &["flat", "--exe", "a.out"]] {
            let output = run_unchecked(sandbox.create_command(CALLMON).args(command));
            assert!(
                matches!(output.status.code(), Some(0 | 2)),
                "{bytes:?}: {}",
                decode_utf8(&output.stderr)
            );
        }
    }
}
