//! The files that a run leaves: their permissions, their number and their size.

use crate::harness::program::TestProgram;
use crate::harness::{count_calls, run_checked};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const SOURCE: &str = "safety/children.c";
const CHILD_COUNT: u64 = 40;

/// Lists `path` and everything below it.
fn list_recursively(path: &Path) -> Vec<(PathBuf, Metadata)> {
    let children = path.read_dir().into_iter().flatten();
    let descendants = children.flat_map(|entry| list_recursively(&entry.unwrap().path()));
    descendants.chain([(path.into(), path.symlink_metadata().unwrap())]).collect()
}

#[test]
fn recorded_files_are_private_and_not_hard_links() {
    let program = TestProgram::compile_linked(SOURCE, "-pg", "");
    run_checked(program.create_command("sh").args(["-c", "umask 0; exec ./program exiting"]));
    let entries = list_recursively(&program.sandbox.get_path("callmon.data"));
    assert!(entries.len() as u64 > CHILD_COUNT);
    for (path, metadata) in entries.iter().filter(|(_, metadata)| !metadata.is_symlink()) {
        assert_eq!(metadata.mode() & 0o077, 0, "{path:?}");
    }
    assert_eq!(program.sandbox.get_path("program").metadata().unwrap().nlink(), 1);
}

#[test]
fn a_run_writes_one_gmon_file_unless_a_variable_overrides_that() {
    let program = TestProgram::compile_linked(SOURCE, "-pg", "");
    for (variables, expected_count) in [
        (&[][..], 1),
        (&[("GMON_OUT_PREFIX", "gmon.out")], CHILD_COUNT + 1),
        (&[("CALLMON_NO_GMON", "1")], 0),
    ] {
        run_checked(
            program.create_command("./program").arg("exiting").envs(variables.iter().copied()),
        );
        let mut file_count = 0;
        for entry in program.sandbox.get_path("").read_dir().unwrap().map(Result::unwrap) {
            if entry.file_name().to_string_lossy().contains("gmon") {
                std::fs::remove_file(entry.path()).unwrap();
                file_count += 1;
            }
        }
        assert_eq!(file_count, expected_count, "{variables:?}");
    }
}

fn check_apparent_size(flags: &str, max_bytes: u64) {
    let program = TestProgram::compile_linked(SOURCE, "-pg", flags);
    for case in ["exiting", "raw_exiting", "executing", "killed"] {
        run_checked(program.create_command("./program").arg(case).env("CALLMON_OUT", case));
        let files =
            callmon_tools::formats::runs::list_profile_files(&program.sandbox.get_path(case))
                .unwrap();
        let apparent_bytes: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!(apparent_bytes < max_bytes, "{case}: {apparent_bytes} bytes");
        assert_eq!(
            count_calls(&program.sandbox.run_json_report(&["flat", case]), "leaf"),
            10 * CHILD_COUNT
        );
    }
}

#[test]
fn children_leave_small_files_however_they_terminate() {
    check_apparent_size("", CHILD_COUNT * (4 << 20));
}

/// As root, the nth child of such a program reserves 256 / n MiB.
#[test]
fn reserved_space_grows_sublinearly_in_a_program_that_may_drop_privileges() {
    check_apparent_size("-DIMPORT_CHROOT", 5 * (256 << 20));
}
