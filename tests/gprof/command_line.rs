//! The ways in which scripts call gprof.

use super::{build_and_run, run_gnu_gprof, run_gprof};
use crate::harness::{CALLMON, run_checked};

#[test]
fn option_syntax_matches_gnu() {
    let sandbox = build_and_run("gcc", "cycles.c", &[]);
    std::fs::write(sandbox.get_path("options"), "-z\n'--flat-profile=spin'").unwrap();
    let expected = run_gnu_gprof(&sandbox, "gprof", "-z -pspin");
    for spelling in
        ["-zpspin", "a.out --display-un gmon.out --flat=spin", "@options", "-zpspin -- a.out"]
    {
        assert_eq!(run_gprof(&sandbox, spelling), expected, "{spelling}");
    }
    assert_eq!(run_gprof(&sandbox, "-p a.out"), run_gnu_gprof(&sandbox, "gprof", "-p"));
    assert!(sandbox.run_callmon(&["gprof", "--help"]).contains("--no-annotated-source"));
    for (option, cause) in
        [("-u", "unknown option -u"), ("--no", "could be"), ("-k", "needs a value")]
    {
        assert!(sandbox.run_failing_callmon(&["gprof", option]).contains(cause), "{option}");
    }
}

#[test]
fn under_the_name_gprof_with_the_profile_on_stdin() {
    let sandbox = build_and_run("gcc", "cycles.c", &[]);
    std::os::unix::fs::symlink(CALLMON, sandbox.get_path("gprof")).unwrap();
    let profile = std::fs::File::open(sandbox.get_path("gmon.out")).unwrap();
    let listing =
        run_checked(sandbox.create_command("./gprof").args(["-b", "a.out", "-"]).stdin(profile));
    assert_eq!(listing, run_gnu_gprof(&sandbox, "gprof", ""));
}

#[test]
fn moved_source_is_found_and_annotated_into_files() {
    let programs =
        crate::harness::get_repository_path("tests/programs/gprof").display().to_string();
    let sandbox =
        build_and_run("gcc", "cycles.c", &["-g", &format!("-fdebug-prefix-map={programs}=/moved")]);
    std::fs::copy(format!("{programs}/cycles.c"), sandbox.get_path("cycles.c")).unwrap();
    let annotated = || std::fs::read_to_string(sandbox.get_path("cycles.c-ann")).unwrap();
    std::fs::write(sandbox.get_path("link_target"), "kept").unwrap();
    std::os::unix::fs::symlink("link_target", sandbox.get_path("cycles.c-ann")).unwrap();
    run_gprof(&sandbox, "-A -y -I /absent:.");
    assert_eq!(std::fs::read_to_string(sandbox.get_path("link_target")).unwrap(), "kept");
    let actual = annotated();
    run_gnu_gprof(&sandbox, "gprof", "-A -y -I /absent:.");
    assert!(actual.contains(" -> void spin(") && actual == annotated(), "{actual}");
}
