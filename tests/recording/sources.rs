use crate::harness::{CALLMON, Sandbox, assert_note, get_seconds, run_checked};
use crate::report::profiles::record_server;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

const PROGRAM: &str = "\
void work(void) { for (volatile int index = 0; index < 50000000; index++) {} }
int main(void) {
    work();
}
";

/// Builds `PROGRAM` from a file at the path `source`, and records it.
fn build_and_record(source: &OsStr) -> Sandbox {
    let sandbox = Sandbox::new();
    let path = sandbox.get_path("").join(source);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, PROGRAM).unwrap();
    run_checked(sandbox.create_command("gcc").arg(path).args(["-g", "-pg", "-o", "program"]));
    sandbox.run_callmon(&["record", "./program"]);
    sandbox
}

#[test]
fn a_source_is_found_under_a_path_that_is_not_utf_8() {
    let sandbox = build_and_record(OsStr::from_bytes(b"caf\xe9/gr\xfcn.c"));
    assert!(sandbox.run_callmon(&["annotate"]).contains("volatile int index"));

    let [old, new] =
        [b"caf\xe9", b"th\xe9s"].map(|it| sandbox.get_path("").join(OsStr::from_bytes(it)));
    std::fs::rename(&old, &new).unwrap();
    let map = [old.into_os_string(), new.into_os_string()].join(OsStr::new("="));
    let listing =
        run_checked(sandbox.create_command(CALLMON).args(["annotate", "--source-map"]).arg(map));
    assert!(listing.contains("volatile int index"), "{listing}");
}

#[test]
fn source_newer_than_the_build_gives_a_diagnostic() {
    let sandbox = build_and_record("edited.c".as_ref());
    assert!(!sandbox.run_callmon(&["annotate"]).contains("has changed"));
    run_checked(sandbox.create_command("touch").args(["-d", "1 minute", "edited.c"]));
    assert_note(&sandbox.run_json_report(&["annotate"]), "edited.c has changed since this build");
    assert!(sandbox.run_callmon(&["report", "-o", "-"]).contains("edited.c has changed"));
}

#[test]
fn binary_stripped_after_the_run_gives_a_diagnostic() {
    let sandbox = build_and_record("stripped.c".as_ref());
    assert!(!sandbox.run_callmon(&["flat", "--by", "line"]).contains("no debug information"));
    // The run keeps a link to the binary or a copy of it.
    let strip = "find . -type f -exec strip --strip-debug {} ';' 2>/dev/null";
    run_checked(sandbox.create_command("sh").args(["-c", strip]));
    for command in [&["flat", "--by", "line"][..], &["annotate"]] {
        let report = sandbox.run_json_report(command);
        assert_note(&report, "program has no debug information now");
        assert_note(&report, "stripped");
    }
}

#[test]
fn inlined_library_code_is_attributed_to_its_call_line() {
    let sandbox = Sandbox::new();
    let program = "\
fn main() {
    let range = 0..std::hint::black_box(100_000_000u64);
    std::hint::black_box(range.map(std::hint::black_box).fold(0, u64::wrapping_add));
}
";
    std::fs::write(sandbox.get_path("sum.rs"), program).unwrap();
    run_checked(sandbox.create_command("rustc").args(["-g", "-O", "sum.rs"]));
    sandbox.run_callmon(&["record", "./sum"]);
    let report = sandbox.run_json_report(&["annotate"]);
    let lines = report["source"]["lines"].as_array().unwrap();
    let is_hot = |row: &&serde_json::Value| row["self_percent"].as_f64() > Some(50.0);
    let hot = lines.iter().find(is_hot).unwrap_or_else(|| panic!("{report:#}"));
    assert!(hot["file"].as_str().unwrap().ends_with("sum.rs") && hot["line"] == 3, "{hot}");
}

#[test]
fn call_line_total_includes_its_callees() {
    let report =
        build_and_record("calls.c".as_ref()).run_json_report(&["annotate", "--function", "main"]);
    let lines = report["source"]["lines"].as_array().unwrap();
    let call = lines.iter().find(|row| row["line"] == 3).unwrap();
    assert!(get_seconds(call, "total") > 0.5 * get_seconds(&report, "total"), "{report:#}");
}

#[test]
fn timed_calls_are_attributed_to_their_call_line() {
    let sandbox = Sandbox::new();
    record_server(&sandbox, "timed");
    let report = sandbox.run_json_report(&["annotate", "run", "--function", "handle"]);
    let lines = report["source"]["lines"].as_array().unwrap().iter();
    let call_lines: Vec<_> = lines
        .filter(|row| row["calls_made"] != "")
        .map(|row| ["source", "calls_made"].map(|key| row[key].as_str().unwrap().trim()))
        .collect();
    let expected = [
        ["parse_list(2);", "30 × parse_list"],
        ["if (request == 17) rebuild_cache();", "1 × rebuild_cache"],
    ];
    assert_eq!(call_lines, expected, "{report:#}");
}
