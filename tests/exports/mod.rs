//! Opens each export with the tool that consumes it.

mod consumers;
mod timeline;

use crate::harness::{Sandbox, get_function_row};
use crate::report::profiles::{self, SPECIAL_CHAR_NAMES};
use callmon_tools::model::{Function, FunctionKind, Module};
use callmon_tools::output::render::text::escape_control_chars;
use consumers::{Costs, Rows};

/// The relative error of a number that was rounded for display.
const ROUNDING_TOLERANCE: f64 = 0.006;

#[track_caller]
fn assert_agree(reader: &str, rows: &Rows, flat: &Rows, tolerance: f64) {
    for name in flat.keys().chain(rows.keys()) {
        let [actual, expected] =
            [rows, flat].map(|rows| rows.get(name).copied().unwrap_or_default());
        let pairs = [(actual.self_value, expected.self_value), (actual.total, expected.total)];
        let is_near = |(a, b): (f64, f64)| (a - b).abs() <= b * tolerance + 1.0;
        let calls_agree = actual.calls.zip(expected.calls).is_none_or(|(a, b)| a == b);
        assert!(
            pairs.into_iter().all(is_near) && calls_agree,
            "{name}: {reader} has {actual:?}, flat has {expected:?}\n{rows:#?}"
        );
    }
}

/// Asserts that every report and export of `run` agrees with `flat`, and returns the flat rows.
fn assert_all_agree(sandbox: &Sandbox) -> Rows {
    let flat = consumers::read_json_report(sandbox, "flat");
    assert_agree("graph", &consumers::read_json_report(sandbox, "graph"), &flat, 0.0);
    assert_agree("pprof", &consumers::read_pprof(sandbox), &flat, 0.0);
    assert_agree("callgrind", &consumers::read_callgrind(sandbox), &flat, 0.0);
    assert_agree("dot", &consumers::read_dot(sandbox), &flat, ROUNDING_TOLERANCE);
    assert_agree("speedscope", &consumers::read_speedscope(sandbox), &flat, ROUNDING_TOLERANCE);
    assert_agree("report", &consumers::read_html_report(sandbox), &flat, ROUNDING_TOLERANCE);

    let total_ns: f64 = flat.values().map(|costs| costs.self_value).sum();
    assert_eq!(consumers::sum_tree_ns(sandbox), total_ns);
    assert!((consumers::sum_folded_ns(sandbox) - total_ns).abs() <= 1000.0);
    flat
}

#[test]
fn totals_agree_for_a_synthetic_profile() {
    let sandbox = Sandbox::new();
    profiles::build_multi_process_profile().save(&sandbox, "run");
    let flat = assert_all_agree(&sandbox);
    assert_eq!(flat["parse"], Costs { self_value: 100e6, total: 250e6, calls: Some(10) });
}

#[test]
fn totals_agree_for_a_sampled_run() {
    let sandbox = Sandbox::new();
    profiles::record_server(&sandbox, "sampled");
    assert_eq!(assert_all_agree(&sandbox)["parse_item"].calls, Some(90));
}

#[test]
fn totals_agree_for_a_timed_run() {
    let sandbox = Sandbox::new();
    profiles::record_server(&sandbox, "timed");
    assert_eq!(assert_all_agree(&sandbox)["parse_item"].calls, Some(90));
    let hot_lines = consumers::run_pprof(&sandbox, &["-list", "^burn$"]);
    assert!(hot_lines.contains("the hot line"), "{hot_lines}");
}

#[test]
fn special_characters_in_names_reach_every_consumer() {
    let sandbox = Sandbox::new();
    profiles::build_special_char_profile(&sandbox).save(&sandbox, "run");
    for read in [
        consumers::read_pprof,
        consumers::read_callgrind,
        consumers::read_dot,
        consumers::read_speedscope,
    ] {
        let rows = read(&sandbox);
        for name in SPECIAL_CHAR_NAMES.map(escape_control_chars) {
            assert_eq!(
                rows.get(&*name).map(|costs| costs.self_value),
                Some(10e6),
                "{name} in {rows:#?}"
            );
        }
    }
}

#[test]
fn pprof_and_callgrind_include_off_cpu_time_events_and_threads() {
    let sandbox = Sandbox::new();
    profiles::build_multi_process_profile().save(&sandbox, "run");
    let flat = sandbox.run_json_report(&["flat", "run"]);
    assert_eq!(get_function_row(&flat, "copy")["events"]["page-faults"], 90);

    consumers::export_run(&sandbox, "pprof");
    let top = |arguments: &[&str]| consumers::read_pprof_top(&sandbox, arguments);
    assert_eq!(top(&["-sample_index=page-faults"])["copy"].self_value, 90.0);
    assert_eq!(top(&["-sample_index=waiting", "-unit=ns"])["serve"].total, 250e6);
    assert_eq!(top(&["-sample_index=calls", "-tagfocus=thread=pool"])["copy"].self_value, 34.0);
    assert!(consumers::run_pprof(&sandbox, &["-comments"]).contains("3 samples were lost"));

    consumers::export_run(&sandbox, "callgrind");
    assert_eq!(consumers::read_callgrind_column(&sandbox, "page_faults", "no")["copy"], 90.0);
    assert_eq!(consumers::read_callgrind_column(&sandbox, "waiting_ns", "yes")["serve"], 250e6);
}

#[test]
fn same_name_symbols_in_two_libraries_stay_separate() {
    let sandbox = Sandbox::new();
    let mut profile = profiles::SyntheticProfile::default();
    let process = profile.add_process(1, "clock");
    let (thread, mut stack) = (profile.add_thread(process, 1, "clock"), None);
    for library in ["libc.so", "vdso.so"] {
        let module = profile.0.modules.intern(Module { path: library.into(), ..Module::default() });
        let now =
            Function { module: Some(module), ..Function::from_name("now", FunctionKind::Code) };
        let site = profile.0.intern_function_location(now);
        stack = Some(profile.intern_frame(stack, site));
        profile.add_sample(thread, stack.unwrap(), 10);
    }
    profile.save(&sandbox, "run");
    for read in [consumers::read_pprof, consumers::read_callgrind] {
        // If merged into one function, they would count as recursion: 20 ms.
        assert_eq!(read(&sandbox)["now"].total, 30e6);
    }
}

#[test]
fn very_deep_stack_is_exported_or_rejected_with_advice() {
    let sandbox = Sandbox::new();
    profiles::build_large_profile(30_000, 1).save(&sandbox, "run");
    let error = sandbox.run_failing_callmon(&["export", "run", "--to", "pprof", "-o", "out"]);
    assert!(error.contains("--depth"), "{error}");
    for format in ["callgrind", "speedscope", "dot"] {
        consumers::export_run(&sandbox, format);
        assert!(sandbox.get_path(format).metadata().unwrap().len() < 30_000 * 200, "{format}");
    }
    let dot = std::fs::read_to_string(sandbox.get_path("dot")).unwrap();
    assert!(dot.contains("60 of 30000 functions"), "{dot}");
}
