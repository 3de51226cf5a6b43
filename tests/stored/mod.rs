//! Profiles in each released format, which every later release must open whole.
//!
//! Those of version 1 are of `tests/programs/timing/calls.c recursion`, whose binary is gone.
//! `v1/wall` is `record --wall` of a program that sleeps for 0.2 s.
//! `v2/run` is `record --wall` of a program in which `a.c` and `b.c` each call a static `helper`,
//! twice and three times, before `main` sleeps for 0.1 s. `v2/portable.callmon` is its `merge`.
//! Never replace them: add a directory for the next version.

use crate::harness::{
    Sandbox, assert_note, get_edge_row, get_function_row, get_repository_path, get_seconds,
    run_checked,
};

fn copy_stored_files(version: u32) -> Sandbox {
    // Reading a run stores symbols in it.
    let sandbox = Sandbox::new();
    run_checked(
        sandbox
            .create_command("cp")
            .arg("-r")
            .arg(get_repository_path(&format!("tests/stored/v{version}/.")))
            .arg("."),
    );
    sandbox
}

#[test]
fn version_1_opens_completely() {
    let sandbox = copy_stored_files(1);
    let expected =
        include_str!("v1/expected.txt").lines().map(|line| line.split_once(' ').unwrap());
    for (name, total) in expected {
        let graph = sandbox.run_json_report(&["graph", name]);
        assert_eq!(
            [
                &get_edge_row(&graph, "fib", "fib")["calls"],
                &get_edge_row(&graph, "fib", "nap")["calls"]
            ],
            [66, 13],
            "{name}"
        );
        assert!(
            (get_seconds(&graph, "total") - total.parse::<f64>().unwrap()).abs() < 1e-9,
            "{name}: {graph:#}"
        );
        assert!(
            get_function_row(&graph, "main")["calls"] == 1
                && !graph["notes"].to_string().contains("corrupt")
        );
    }
    let timeline = sandbox.run_callmon(&["export", "trace.callmon", "--to", "csv", "-o", "-"]);
    assert_eq!(timeline.lines().count(), 1 + 67 + 13 + 2);
}

#[test]
fn version_1_keeps_its_costs_when_written_as_version_2() {
    let sandbox = copy_stored_files(1);
    for name in ["portable.callmon", "wall"] {
        sandbox.run_callmon(&["merge", name, "-o", "merged"]);
        assert!(
            std::fs::read(sandbox.get_path("merged")).unwrap().starts_with(b"callmon portable 2\n")
        );
        let [expected, actual] =
            [name, "merged"].map(|path| sandbox.run_json_report(&["flat", path]));
        for key in ["total_seconds", "waiting_seconds", "total_calls", "threads", "notes"] {
            assert_eq!(actual[key], expected[key], "{name}: {key}");
        }
    }
}

#[test]
fn only_waiting_reads_an_unversioned_off_cpu_file_and_fails_without_one() {
    let sandbox = copy_stored_files(1);
    let report = sandbox.run_json_report(&["flat", "wall", "--only", "waiting"]);
    assert_eq!(get_seconds(&report, "total"), 0.20219933);
    let error = sandbox.run_failing_callmon(&["flat", "sampled.callmon", "--only", "waiting"]);
    assert!(error.contains("record --wall"), "{error}");
}

#[test]
fn a_bad_file_in_a_run_is_reported_but_a_named_one_is_an_error() {
    let sandbox = copy_stored_files(1);
    std::fs::write(sandbox.get_path("wall/empty.callmon"), "").unwrap();
    std::fs::write(sandbox.get_path("wall/other.callmon"), "not a profile").unwrap();
    let report = sandbox.run_json_report(&["flat", "wall"]);
    assert_eq!(report["total_calls"], 2);
    assert_note(&report, "empty.callmon");
    assert_note(&report, "other.callmon");
    let error = sandbox.run_failing_callmon(&["flat", "wall/nap.callmon", "wall/empty.callmon"]);
    assert!(error.contains("empty.callmon is empty"), "{error}");
    let error = sandbox.run_failing_callmon(&["diff", "wall", "wall", "--fail-over", "10"]);
    assert!(error.contains("unreadable"), "{error}");
}

#[test]
fn sort_by_mean_orders_by_time_for_each_call() {
    let report = copy_stored_files(1).run_json_report(&["flat", "timed.callmon", "--sort", "mean"]);
    let rows = report["functions"].as_array().unwrap().iter();
    let means: Vec<_> = rows.filter_map(|row| row["mean_seconds"].as_f64()).collect();
    assert!(means.len() >= 3 && means.is_sorted_by(|left, right| left >= right), "{means:?}");
}

#[test]
fn version_2_opens_completely() {
    let sandbox = copy_stored_files(2);
    for name in ["run", "portable.callmon"] {
        let graph = sandbox.run_json_report(&["graph", name]);
        assert_eq!(get_edge_row(&graph, "run_a", "helper [a.c]")["calls"], 2, "{name}");
        assert_eq!(get_edge_row(&graph, "run_b", "helper [b.c]")["calls"], 3, "{name}");
        let actual = ["total", "waiting", "user", "system"].map(|key| get_seconds(&graph, key));
        assert_eq!(actual, [0.120847235, 0.104920423, 0.014405654, 0.0], "{name}");
        assert!(!graph["notes"].to_string().contains("corrupt"), "{name}");
    }
}

#[test]
fn writers_keep_the_field_names_of_version_2() {
    use callmon_tools::formats::portable;
    let decode_json = |bytes: &[u8]| -> serde_json::Value {
        let body = bytes.strip_prefix(b"callmon portable 2\n").unwrap();
        serde_json::from_reader(flate2::read::GzDecoder::new(body)).unwrap()
    };
    let stored = include_bytes!("v2/portable.callmon");
    let mut written = Vec::new();
    portable::write(&portable::read_profile(stored).unwrap(), &mut written).unwrap();
    assert_eq!(decode_json(&written), decode_json(stored));
}

#[test]
fn lost_processes_are_reported_also_after_a_merge() {
    let sandbox = copy_stored_files(2);
    assert!(
        !sandbox.run_json_report(&["flat", "run"])["notes"]
            .to_string()
            .contains("forked processes")
    );
    let path = sandbox.get_path("run/program.callmon");
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[24..32].copy_from_slice(&3u64.to_le_bytes());
    std::fs::write(path, bytes).unwrap();
    sandbox.run_callmon(&["merge", "run", "-o", "merged"]);
    for name in ["run", "merged"] {
        assert_note(&sandbox.run_json_report(&["flat", name]), "3 forked processes");
    }
}
