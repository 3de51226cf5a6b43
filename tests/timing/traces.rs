use super::{EXIT_HOOK_FLAGS, compile_linked, record_graph};
use crate::harness::{Sandbox, assert_note, count_calls, get_function_row, get_seconds};

/// Returns the traced calls of `first`, `step` and `last`, and the number of dropped calls.
fn record_timeline(sandbox: &Sandbox, case: &str, options: &str) -> ([usize; 3], u64) {
    let graph = record_graph(sandbox, case, &format!("--mode trace {options}"));
    assert_eq!(count_calls(&graph, "step"), 100_000);
    let csv = sandbox.run_callmon(&["export", "run", "--to", "csv", "-o", "-"]);
    let count_rows =
        |name| csv.lines().filter(|line| line.split(',').any(|field| field == name)).count();
    (["first", "step", "last"].map(count_rows), graph["lost"]["traced_calls"].as_u64().unwrap())
}

#[test]
fn a_full_buffer_keeps_the_newest_or_the_oldest_calls_and_survives_a_kill() {
    for (hooks, clock) in [(EXIT_HOOK_FLAGS[0], "best"), (EXIT_HOOK_FLAGS[1], "nanoseconds")] {
        let sandbox = compile_linked("calls.c", hooks);
        for (case, keep, expected_first_and_last) in [
            ("long_run", "newest", (0, 1)),
            ("long_run", "oldest", (1, 0)),
            ("killed_tracing", "newest", (0, 1)),
        ] {
            let ([first, step_count, last], lost) = record_timeline(
                &sandbox,
                case,
                &format!("--trace-calls 1000 --trace-keep {keep} --timebase {clock}"),
            );
            assert!(
                (first, last) == expected_first_and_last && (900..1100).contains(&step_count),
                "{case} {keep}: {first} {step_count} {last}"
            );
            assert!((100_000..100_010).contains(&(lost + step_count as u64)), "{lost}");
        }
    }
}

#[test]
fn trace_min_and_start_at_filter_the_timeline() {
    let sandbox = compile_linked("calls.c", EXIT_HOOK_FLAGS[0]);
    let ([first, step_count, last], lost) =
        record_timeline(&sandbox, "long_run", "--trace-min 900us --start-at long_run");
    assert!(
        (first, last, lost) == (1, 1, 0) && step_count < 100,
        "{first} {step_count} {last} {lost}"
    );
}

#[test]
fn a_timeline_can_be_in_cpu_time() {
    let sandbox = compile_linked("calls.c", EXIT_HOOK_FLAGS[0]);
    let graph = record_graph(&sandbox, "naps", "--mode trace --timebase thread-cpu");
    let slowest = sandbox.run_json_report(&["slowest", "run", "--function", "spin"]);
    let (call, total) =
        (&slowest["calls"][0], get_seconds(get_function_row(&graph, "spin"), "total"));
    assert!(
        get_seconds(call, "start") > 0.0 && get_seconds(call, "duration") >= 0.9 * total,
        "{call:#}"
    );
    assert_note(&slowest, "threads are not aligned");
}

#[test]
fn slowest_lists_a_stall_once_even_after_its_eviction() {
    let sandbox = compile_linked("call_sites.c", EXIT_HOOK_FLAGS[0]);
    for (capacity, is_evicted) in [(100, true), (10_000, false)] {
        record_graph(&sandbox, "early_stall", &format!("--mode trace --trace-calls {capacity}"));
        let slowest = sandbox.run_json_report(&["slowest", "run", "--function", "handle|dispatch"]);
        let rows = slowest["calls"].as_array().unwrap();
        let stalls: Vec<_> =
            rows.iter().filter(|row| get_seconds(row, "duration") > 0.29).collect();
        assert_eq!(stalls.len(), 1, "{slowest:#}");
        assert_eq!(stalls[0]["name"], "handle");
        assert_eq!(stalls[0]["start_seconds"].is_null(), is_evicted);
    }
}
