//! The outputs of a trace: the Perfetto timeline, the CSV timeline and the slowest calls.

use super::consumers::export_run;
use crate::harness::Sandbox;
use crate::report::profiles::{self, SPECIAL_CHAR_NAMES, SyntheticProfile};
use crate::report::run_node_script;
use callmon_tools::model::*;
use serde_json::{Value, json};

const SLICES: &str = "slice join thread_track on track_id = thread_track.id \
                      join thread using (utid) join process using (upid)";

/// Returns the rows of a Perfetto query, after asserting that the trace has no import errors.
fn query_perfetto(sandbox: &Sandbox, columns: &str, clauses: &str) -> Value {
    export_run(sandbox, "perfetto");
    let query = format!("select json_array({columns}) from {SLICES} {clauses}");
    let import_errors = "select json_quote(name) from stats where value > 0 and severity != 'info'";
    let results =
        run_node_script(sandbox, "exports/perfetto.mjs", &["perfetto", import_errors, &query]);
    let [import_errors, rows]: [Value; 2] = serde_json::from_str(&results).unwrap();
    assert_eq!(import_errors, json!([]));
    rows
}

/// Two processes with one pid. The second starts a microsecond later.
fn build_frame_trace() -> SyntheticProfile {
    let mut profile = SyntheticProfile::default();
    profile.0.metadata.mode = Mode::Trace;
    let (first, second) = (profile.add_process(7, "game"), profile.add_process(7, "replay"));
    profile.0.data.processes[second].started_unix_ns = 1000;
    let (ui, io) =
        (profile.add_thread(first, 7, "ui"), profile.add_thread(second, 7, SPECIAL_CHAR_NAMES[5]));
    let main = profile.intern_stack("main");
    let region =
        profile.0.intern_function_location(Function::from_name("frame", FunctionKind::Region));
    let frame = profile.intern_frame(Some(main), region);
    let draw = profile.intern_site("draw");
    let draw = profile.intern_frame(Some(frame), draw);
    let load = profile.intern_stack("main;load;load");
    for (thread, stack, start_ns, duration_ns) in [
        (ui, draw, 100, 200),
        (ui, frame, 100, 200),
        (ui, draw, 300, 0),
        (ui, draw, 310, 600),
        (ui, frame, 300, 700),
        (ui, main, 0, 2000),
        (io, load, 50, 400),
    ] {
        let returned = stack != main;
        profile.0.data.trace.push(TracedCall { thread, stack, start_ns, duration_ns, returned });
    }
    profile
}

#[test]
fn perfetto_nests_the_calls_on_named_threads() {
    let sandbox = Sandbox::new();
    build_frame_trace().save(&sandbox, "run");
    let columns = "process.name, thread.name, slice.name, category, ts, dur, depth, \
                   extract_arg(slice.arg_set_id, 'debug.returned')";
    let expected = json!([
        ["game pid 7", "ui", "main", "function", 0, 2000, 0, 0],
        ["game pid 7", "ui", "frame", "region", 100, 200, 1, null],
        ["game pid 7", "ui", "draw", "function", 100, 200, 2, null],
        ["game pid 7", "ui", "frame", "region", 300, 700, 1, null],
        ["game pid 7", "ui", "draw", "function", 300, 0, 2, null],
        ["game pid 7", "ui", "draw", "function", 310, 600, 2, null],
        ["replay pid 7", "=1+1", "load", "function", 1050, 400, 0, null],
    ]);
    assert_eq!(query_perfetto(&sandbox, columns, "order by ts, depth"), expected);
}

#[test]
fn the_csv_timeline_has_a_row_for_each_call() {
    let sandbox = Sandbox::new();
    build_frame_trace().save(&sandbox, "run");
    let csv = sandbox.run_callmon(&["export", "run", "--to", "csv", "-o", "-"]);
    let lines: Vec<_> = csv.lines().collect();
    assert_eq!(lines.len(), 8);
    assert_eq!(
        lines[0],
        "name,module,duration_seconds,start_seconds,returned,depth,pid,tid,thread"
    );
    assert_eq!(lines[1], "main,,2e-6,0.0,false,0,7,7,ui");
    assert_eq!(lines[7], "load,,4e-7,1.05e-6,true,2,7,7,'=1+1");
}

#[test]
fn slowest_lists_single_calls_with_their_stacks() {
    let sandbox = Sandbox::new();
    build_frame_trace().save(&sandbox, "run");
    let report = sandbox.run_json_report(&["slowest", "run", "--function", "draw", "--top", "2"]);
    let calls = report["calls"].as_array().unwrap();
    let durations: Vec<_> = calls.iter().map(|call| &call["duration_seconds"]).collect();
    assert_eq!(durations, [6e-7, 2e-7]);
    assert_eq!(calls[0]["stack"], json!(["draw", "frame", "main"]));

    let text = sandbox.run_callmon(&["slowest", "run"]);
    assert!(text.contains("load ×2 <- main") && text.contains("* had not returned"), "{text}");
    let csv = sandbox.run_callmon(&["slowest", "run", "--thread", "ui", "--format", "csv"]);
    // `draw` takes most of the 700 ns frame, so that stall is listed once.
    assert_eq!(csv.lines().nth(2), Some("draw,,6e-7,3.1e-7,true,2,7,7,ui,draw <- frame <- main"));
    assert!(!csv.contains("frame,,7e-7"), "{csv}");
}

#[test]
fn a_traced_run_has_every_call_in_perfetto_and_in_slowest() {
    let sandbox = Sandbox::new();
    profiles::record_server(&sandbox, "trace");
    let handled = "where slice.name = 'handle' group by utid order by thread.name";
    let counts = query_perfetto(&sandbox, "thread.name, count(*), max(depth)", handled);
    assert_eq!(counts, json!([["server", 20, 1], ["worker", 10, 1]]));
    let report = sandbox.run_json_report(&["slowest", "run", "--function", "rebuild_cache"]);
    assert_eq!(report["calls"][0]["stack"], json!(["rebuild_cache", "handle", "main"]));
}

#[test]
fn missing_trace_error_names_the_trace_mode() {
    let sandbox = Sandbox::new();
    profiles::build_multi_process_profile().save(&sandbox, "run");
    let export = |format| vec!["export", "run", "--to", format, "-o", "out"];
    for arguments in [vec!["slowest", "run"], export("perfetto"), export("csv")] {
        assert!(sandbox.run_failing_callmon(&arguments).contains("--mode trace"));
    }
    assert!(!sandbox.get_path("out").exists());
}
