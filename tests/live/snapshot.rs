use super::Server;
use crate::harness::{Sandbox, get_function_row};

#[test]
fn a_snapshot_holds_all_so_far_or_only_the_next_seconds() {
    for mode in ["sampled", "timed", "trace"] {
        let sandbox = Sandbox::new();
        let server = Server::start(&sandbox, &["--mode", mode]);
        sandbox.run_callmon(&["snapshot", "run", "-o", "so-far"]);
        sandbox.run_callmon(&["snapshot", "run", "--seconds", "0.4", "-o", "window"]);
        drop(server);

        let [so_far, window, whole] =
            ["so-far", "window", "run"].map(|it| sandbox.run_json_report(&["flat", it]));
        assert_eq!(get_function_row(&so_far, "start_up")["calls"], 1000, "{mode}");
        assert!(!window["functions"].to_string().contains("start_up"), "{mode}: {window:#}");
        let notes = window["notes"].to_string();
        assert!(notes.contains("were still running") && !notes.contains("killed"), "{notes}");
        let served = |report| get_function_row(report, "serve")["calls"].as_u64().unwrap();
        assert!(served(&so_far) + served(&window) <= served(&whole), "{mode}");

        let refusal =
            sandbox.run_failing_callmon(&["snapshot", "run", "--seconds", "1", "-o", "late"]);
        assert!(refusal.contains("nothing is being recorded"), "{refusal}");
    }
}

#[test]
fn waiting_shows_while_the_program_runs() {
    let sandbox = Sandbox::new();
    let _server = Server::start(&sandbox, &["--wall"]);
    sandbox.run_callmon(&["snapshot", "run", "--seconds", "1", "-o", "window"]);
    let window = sandbox.run_json_report(&["flat", "window"]);
    assert!(get_function_row(&window, "idle")["total_waiting_seconds"].as_f64().unwrap() > 0.0);
    assert!(sandbox.run_json_report(&["flat", "run"])["run_queue_seconds"].as_f64().unwrap() > 0.0);
    assert!(sandbox.run_callmon(&["top", "run", "--interval", "0.5"]).contains("total off-CPU"));
}
