use super::{EXIT_HOOK_FLAGS, compile_linked, record_graph};
use crate::harness::{assert_note, count_calls, get_edge_row, get_function_row, get_seconds};

#[test]
fn every_timebase_times_calls_and_is_reported() {
    for hooks in EXIT_HOOK_FLAGS {
        let sandbox = compile_linked("calls.c", hooks);
        for clock in ["best", "nanoseconds", "microseconds", "ticks"] {
            let graph = record_graph(&sandbox, "naps", &format!("--mode timed --timebase {clock}"));
            let (nap, tolerance) =
                (get_function_row(&graph, "nap"), 2.0 * get_seconds(&graph, "resolution") + 1e-4);
            assert!(graph["clock"] == clock || clock == "best");
            assert!(
                nap["calls"] == 3
                    && get_seconds(nap, "min") >= 0.01 - tolerance
                    && get_seconds(nap, "max") >= 0.04 - tolerance,
                "{clock}: {nap:#}"
            );
            assert!(
                get_seconds(nap, "min") <= get_seconds(nap, "mean")
                    && get_seconds(nap, "mean") <= get_seconds(nap, "max")
            );
            assert!(
                get_seconds(nap, "self") >= 0.07 - tolerance
                    && get_seconds(&graph, "total") <= get_seconds(&graph, "elapsed") + tolerance,
                "{graph:#}"
            );
        }
        let graph = record_graph(&sandbox, "naps", "--mode timed --timebase thread-cpu");
        assert!(
            graph["clock"] == "thread-cpu"
                && get_seconds(get_function_row(&graph, "nap"), "total")
                    < get_seconds(get_function_row(&graph, "spin"), "total") / 4.0
        );
    }
}

#[test]
fn recursion_counts_once_in_totals_by_either_method() {
    for (hooks, method) in
        EXIT_HOOK_FLAGS.into_iter().flat_map(|hooks| [(hooks, "detailed"), (hooks, "summary")])
    {
        let graph = record_graph(
            &compile_linked("calls.c", hooks),
            "recursion",
            &format!("--mode timed --method {method}"),
        );
        let get_total = |name| get_seconds(get_function_row(&graph, name), "total");
        assert_eq!(
            [
                count_calls(&graph, "fib"),
                count_calls(&graph, "nap"),
                get_edge_row(&graph, "fib", "fib")["calls"].as_u64().unwrap()
            ],
            [67, 13, 66]
        );
        assert!(
            0.013 <= get_total("nap")
                && get_total("nap") <= get_total("fib") + 1e-5
                && get_total("fib") <= get_total("main") + 1e-5,
            "{method}: {graph:#}"
        );
        assert!(
            (get_total("main") - get_seconds(&graph, "total")).abs() < 1e-4
                && get_seconds(&graph, "overhead") > 0.0
        );
    }
}

#[test]
fn open_calls_end_with_the_program_and_stack_usage_is_recorded() {
    for (hooks, method) in [
        (EXIT_HOOK_FLAGS[0], "detailed"),
        (EXIT_HOOK_FLAGS[1], "detailed"),
        (EXIT_HOOK_FLAGS[0], "summary"),
    ] {
        let graph = record_graph(
            &compile_linked("calls.c", hooks),
            "still_open",
            &format!("--mode timed --method {method}"),
        );
        assert!(
            get_seconds(get_function_row(&graph, "still_open"), "self") >= 0.02
                && get_seconds(get_function_row(&graph, "main"), "total") >= 0.02
        );
        assert!(
            (50_000..52_000)
                .contains(&get_function_row(&graph, "nap")["stack_bytes"].as_u64().unwrap()),
            "{graph:#}"
        );
    }
}

#[test]
fn summed_thread_time_is_separate_from_elapsed_time() {
    let sandbox = compile_linked("calls.c", EXIT_HOOK_FLAGS[0]);
    let graph = record_graph(&sandbox, "together", "--mode timed");
    assert!(
        get_seconds(get_function_row(&graph, "nap"), "total") >= 0.12
            && get_seconds(&graph, "elapsed") < get_seconds(&graph, "total")
    );
    assert!(sandbox.run_callmon(&["flat", "run"]).contains("summed over 5 threads"));
}

#[test]
fn counts_stay_exact_beyond_the_memory_limit() {
    let sandbox = compile_linked("calls.c", EXIT_HOOK_FLAGS[0]);
    let graph = record_graph(&sandbox, "explodes", "--mode timed --memory 1");
    assert_note(&graph, "paths not kept");
    assert_eq!(
        [count_calls(&graph, "left"), count_calls(&graph, "right")],
        [1 << 14, (1 << 14) - 1]
    );
    assert_eq!(get_edge_row(&graph, "right", "left")["calls"], (1 << 13) - 1);
    // Shares are not asserted: preemption can make the estimated overhead exceed such short calls.
    let get_total = |name| get_seconds(get_function_row(&graph, name), "total");
    assert!(0.0 < get_total("explodes") && get_total("explodes") <= get_total("main"), "{graph:#}");
    assert!(sandbox.run_json_report(&["tree", "run"])["nodes"].as_array().unwrap().len() < 4200);
}

#[test]
fn functions_too_short_for_the_clock_are_marked() {
    let graph = record_graph(
        &compile_linked("calls.c", EXIT_HOOK_FLAGS[0]),
        "long_run",
        "--mode timed --timebase ticks",
    );
    assert_eq!(
        (count_calls(&graph, "step"), &get_function_row(&graph, "step")["too_short"]),
        (100_000, &true.into())
    );
}

#[test]
fn overhead_is_subtracted_after_the_cost_of_hooks_changes() {
    let sandbox = compile_linked("dearer_hooks.c", EXIT_HOOK_FLAGS[0]);
    for method in ["--method=detailed", "--method=summary"] {
        let options = ["--mode=timed", "--timebase=thread-cpu", method, "./program"];
        let stdout = sandbox
            .run_callmon(&[&["record", "-q", "--force", "-o", "run"], &options[..]].concat());
        let uncorrected_seconds: f64 = stdout.trim().parse().unwrap();
        let flat = sandbox.run_json_report(&["flat", "run"]);
        // Both values come from one clock over one interval, so this holds at any speed.
        let corrected_seconds = get_seconds(get_function_row(&flat, "measured"), "total");
        assert!(corrected_seconds < uncorrected_seconds, "{method}: {flat:#}");
        assert!(get_seconds(&flat, "overhead") > 0.0, "{method}: {flat:#}");
        assert_eq!(get_function_row(&flat, "empty")["calls"], 250_000, "{method}");
    }
}

#[test]
fn entry_hooks_alone_record_calls_and_a_note_but_no_times() {
    for hooks in [&["-pg"][..], &["-pg", "-mfentry"]] {
        let sandbox = compile_linked("calls.c", hooks);
        for (case, name, count) in [("naps", "nap", 3), ("long_run", "step", 100_000)] {
            let graph = record_graph(&sandbox, case, "--mode timed");
            assert_note(&graph, "-finstrument-functions");
            assert_eq!(
                (count_calls(&graph, name), get_seconds(&graph, "total")),
                (count, 0.0),
                "{hooks:?}"
            );
        }
    }
}

#[test]
fn start_at_records_only_inside_its_function() {
    for (hooks, mode) in
        EXIT_HOOK_FLAGS.into_iter().flat_map(|hooks| [(hooks, "sampled"), (hooks, "timed")])
    {
        let sandbox = compile_linked("calls.c", hooks);
        let graph =
            record_graph(&sandbox, "sometimes", &format!("--mode {mode} --start-at chosen"));
        assert_eq!(
            ["chosen", "step", "spin", "main"].map(|name| count_calls(&graph, name)),
            [2, 6, 0, 0],
            "{mode} {hooks:?}"
        );
        assert!(
            get_seconds(get_function_row(&graph, "chosen"), "total")
                > 0.9 * get_seconds(&graph, "total")
                && get_seconds(&graph, "total") > 0.01
        );
        assert_note(
            &record_graph(&sandbox, "sometimes", &format!("--mode {mode} --start-at absent")),
            "never entered",
        );
    }
}

#[test]
fn open_calls_are_timed_correctly_after_abnormal_termination() {
    for hooks in EXIT_HOOK_FLAGS {
        let sandbox = compile_linked("calls.c", hooks);
        let start = std::time::Instant::now();
        let graph = record_graph(&sandbox, "quits", "--mode timed");
        let [nap, main] =
            ["nap", "main"].map(|name| get_seconds(get_function_row(&graph, name), "max"));
        assert!(
            0.0299 <= nap && nap <= main && main <= get_seconds(&graph, "elapsed") + 1e-4,
            "{graph:#}"
        );
        assert!(main <= start.elapsed().as_secs_f64());
        assert!(
            get_seconds(&record_graph(&sandbox, "never_returns", "--mode timed"), "total") > 0.0
        );
    }
}

#[test]
fn a_programs_own_clock_is_not_read() {
    let sandbox = compile_linked("fake_clock.c", EXIT_HOOK_FLAGS[0]);
    let graph = record_graph(&sandbox, "", "--mode timed --timebase nanoseconds");
    assert_eq!(count_calls(&graph, "clock_gettime"), 1);
    assert!(get_seconds(get_function_row(&graph, "nap"), "total") > 0.019, "{graph:#}");
}
