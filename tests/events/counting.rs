//! Real programs, with costs that are known beforehand.

use super::*;
use crate::harness::{decode_utf8, run_unchecked};

const MS: u64 = 1_000_000;

#[test]
fn timed_mode_counts_each_functions_own_events() {
    let sandbox = build_program("costs");
    for mode in ["timed", "trace"] {
        let flat = record_flat(&sandbox, mode, "os,cpu-clock", "costs");
        // A call can reach a new page of the stack.
        assert_count(&flat, "touch", "page-faults", 5000..=5001);
        assert_count(&flat, "outer", "page-faults", 300..=301);
        assert_count(&flat, "tiny", "page-faults", 0..=0);
        let total =
            get_function_row(&flat, "outer")["total_events"]["page-faults"].as_u64().unwrap();
        assert!((5300..=5302).contains(&total), "{total}");
        assert_count(&flat, "nap", "context-switches", 50..=100);
        assert_count(&flat, "spin", "task-clock", 90 * MS..=120 * MS);
        assert_count(&flat, "spin", "cpu-clock", 90 * MS..=u64::MAX);
        assert_eq!(flat["counting"]["page-faults"]["estimate"], false);
    }
}

#[test]
fn a_summary_keeps_the_self_counts() {
    let sandbox = build_program("costs");
    sandbox.run_callmon(&["record", "-o", "run", "--method", "summary", "-e", "faults", "./costs"]);
    assert_count(&sandbox.run_json_report(&["flat", "run"]), "touch", "faults", 5000..=5001);
}

#[test]
fn sampled_mode_finds_the_stack_and_the_line_of_an_event() {
    let sandbox = build_program("costs");
    // The program aborts if a sleep is interrupted.
    let flat = record_flat(&sandbox, "sampled", "os", "costs");
    assert_count(&flat, "touch", "page-faults", 4900..=5100);
    assert_count(&flat, "spin", "task-clock", 50 * MS..=200 * MS);
    assert_count(&flat, "[kernel]", "context-switches", 50..=u64::MAX);
    assert!(has_note(&flat, "estimates") && has_note(&flat, "only a total"), "{flat:#}");

    let folded = sandbox.run_callmon(&["flame", "run", "--folded", "--event", "page-faults"]);
    let touch = &get_function_row(&flat, "touch")["events"]["page-faults"];
    assert!(folded.contains(&format!("main;outer;touch {touch}\n")), "{folded}");

    let ranked =
        sandbox.run_json_report(&["annotate", "run", "-e", "faults", "--threshold", "1000"]);
    let addresses = ranked["source"]["addresses"].as_array().unwrap();
    assert_eq!(addresses.iter().map(|row| &row["source"]).collect::<Vec<_>>(), ["costs.c:5"]);
}

/// Records a shell command with a descriptor in each thread.
fn record_script(sandbox: &Sandbox, script: &str) -> Value {
    sandbox.run_callmon(&[
        "record",
        "--force",
        "-o",
        "run",
        "--mode",
        "timed",
        "-e",
        "page-faults,cpu-clock",
        "sh",
        "-c",
        script,
    ]);
    sandbox.run_json_report(&["flat", "run"])
}

#[test]
fn a_thousand_threads_do_not_exhaust_descriptors() {
    let sandbox = build_program("crowd");
    let flat = record_script(&sandbox, "ulimit -Sn 1024 && ./crowd 1000");
    assert!(!has_note(&flat, "could not open them"), "{flat:#}");

    let flat = record_script(&sandbox, "ulimit -n 1024 && ./crowd 700");
    assert_count(&flat, "touch", "page-faults", 10_000..=10_100);
    assert!(has_note(&flat, "could not open them"), "{flat:#}");
}

#[test]
fn descriptors_that_a_daemon_reuses_are_not_touched() {
    let flat = record_script(&build_program("daemon"), "ulimit -n 1024 && ./daemon");
    assert_count(&flat, "afterwards", "page-faults", 400..=405);
    assert_count(&flat, "in_child", "page-faults", 300..=310);
    assert_count(&flat, "afterwards", "cpu-clock", 1..=u64::MAX);
    assert!(has_note(&flat, "closed their descriptors: cpu-clock"), "{flat:#}");
}

#[test]
fn the_api_selects_events_per_session_and_excludes_pauses() {
    let sandbox = build_program("sections");
    run_checked(sandbox.create_command("./sections").arg("page-faults"));
    let (first, second) =
        (sandbox.run_json_report(&["flat", "first"]), sandbox.run_json_report(&["flat", "second"]));
    assert_count(&first, "pausing", "page-faults", 120..=130);
    let total_faults = first["events"]["page-faults"].as_u64().unwrap();
    assert!((120..150).contains(&total_faults), "{first:#}");
    assert_count(&second, "second", "minor-faults", 50..=52);
    assert_eq!(Vec::from_iter(second["events"].as_object().unwrap().keys()), ["minor-faults"]);
}

#[test]
fn a_linked_program_reads_the_variable_and_tolerates_an_invalid_value() {
    let sandbox = build_program("costs");
    let run = |events, out| {
        run_unchecked(
            sandbox.create_command("./costs").env("CALLMON_EVENTS", events).env("CALLMON_OUT", out),
        )
    };
    assert!(run("faults/name=fresh/", "good").status.success());
    assert_count(&sandbox.run_json_report(&["flat", "good"]), "touch", "fresh", 5000..=5001);

    let wrong = run("fawlts", "bad");
    assert!(
        wrong.status.success() && decode_utf8(&wrong.stderr).contains("unknown event `fawlts`")
    );
    assert!(has_note(&sandbox.run_json_report(&["flat", "bad"]), "recorded no events"));

    let long = "faults,".repeat(200);
    assert!(decode_utf8(&run(&long, "long").stderr).contains("the list 1024"));
}

#[test]
fn a_wrong_event_stops_record_before_the_program_starts() {
    let sandbox = Sandbox::new();
    let message = sandbox.run_failing_callmon(&["record", "-e", "page-fautls", "touch", "started"]);
    assert!(message.contains("did you mean `page-faults`"), "{message}");
    let message = sandbox.run_failing_callmon(&["record", "-e", "BR_MISPRED_RETIRED", "true"]);
    assert!(message.contains("`BR_MIS_PRED_RETIRED`"), "{message}");
    assert_eq!(std::fs::read_dir(sandbox.get_path("")).unwrap().count(), 0);
}

#[test]
fn hardware_counts_a_loops_instructions() {
    if can_count("ipc") {
        let sandbox = build_program("costs");
        for mode in ["timed", "sampled"] {
            let flat = record_flat(&sandbox, mode, "ipc", "costs");
            assert_count(&flat, "spin", "instructions", 10_000_000..=u64::MAX);
            let ipc = get_function_row(&flat, "spin")["metrics"]["ipc"].as_f64().unwrap();
            assert!((0.05..12.0).contains(&ipc), "{ipc}");
        }
    }
}
