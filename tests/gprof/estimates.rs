//! gmon.out files in callmon's own reports.

use super::gmon_file::{GmonFile, Layout};
use super::{build_and_run, capture_stderr};
use crate::harness::{Sandbox, get_function_row};
use serde_json::Value;

fn load_flat_report(sandbox: &Sandbox, file: &GmonFile) -> Value {
    file.save(sandbox, "gmon.out", Layout::Tagged);
    sandbox.run_json_report(&["flat", "gmon.out", "--exe", "a.out"])
}

#[test]
fn time_is_split_by_calls_and_labelled_as_an_estimate() {
    let sandbox = build_and_run("gcc", "cycles.c", &[]);
    let file = (GmonFile::new(&sandbox).with_time("spin", 400).with_time("odd", 100))
        .with_calls("main", "even", 1)
        .with_calls("even", "odd", 50)
        .with_calls("odd", "even", 49)
        .with_calls("odd", "spin", 3)
        .with_calls("main", "spin", 1);
    let report = load_flat_report(&sandbox, &file);
    for (name, self_seconds, total) in [("main", 0.0, 5.0), ("even", 0.0, 4.0), ("odd", 1.0, 4.0)] {
        assert_eq!(get_function_row(&report, name)["self_seconds"], self_seconds);
        assert_eq!(get_function_row(&report, name)["total_seconds"], total);
    }
    assert_eq!(get_function_row(&report, "even")["calls"], 50);

    sandbox.run_callmon(&["flame", "gmon.out", "--exe", "a.out", "-o", "flame.svg"]);
    assert!(std::fs::read_to_string(sandbox.get_path("flame.svg")).unwrap().contains("estimate"));
    assert!(capture_stderr(&sandbox, "flame --folded gmon.out --exe a.out").contains("estimate"));
}

#[test]
fn a_bin_that_straddles_two_functions_is_shared_and_nothing_is_lost() {
    let sandbox = build_and_run("gcc", "cycles.c", &["-falign-functions=16", "-O1", "-fno-inline"]);
    let mut file = GmonFile::new(&sandbox);
    let start = file.functions["leaf"];
    (file.range, file.bins) = (start - 2..start + 6, vec![100]);
    let report = load_flat_report(&sandbox, &file);
    assert_eq!(get_function_row(&report, "spin")["self_seconds"], 0.25);
    assert_eq!(get_function_row(&report, "leaf")["self_seconds"], 0.75);
}

#[test]
fn a_dense_call_graph_stays_bounded_and_keeps_self_times() {
    // Each of 60 functions calls all the others, so the number of paths is factorial.
    let sandbox = Sandbox::new();
    let names: Vec<String> = (0..60).map(|number| format!("f{number}")).collect();
    let source: String =
        names.iter().map(|f| format!("int {f}(int x) {{ return x; }}\n")).collect();
    std::fs::write(sandbox.get_path("dense.c"), source + "int main(void) {}\n").unwrap();
    crate::harness::run_checked(sandbox.create_command("gcc").args(["-pg", "dense.c"]));
    let mut file = GmonFile::new(&sandbox).with_calls("main", "f0", 1);
    for caller in &names {
        file = names
            .iter()
            .fold(file.with_time(caller, 37), |file, callee| file.with_calls(caller, callee, 3));
    }
    let report = load_flat_report(&sandbox, &file);
    names.iter().for_each(|name| assert_eq!(get_function_row(&report, name)["self_seconds"], 0.37));
    assert_eq!(get_function_row(&report, "main")["total_seconds"], 22.2);
}
