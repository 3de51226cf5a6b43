use super::{build_stages, record_run};
use crate::harness::{Sandbox, get_function_row};

#[test]
fn merged_profile_keeps_values_and_lines_without_the_binaries() {
    let sandbox = Sandbox::new();
    build_stages(&sandbox, "stages", "extra", "-pg");
    record_run(&sandbox, "one", "-- ./stages 20 0 100");
    record_run(&sandbox, "two", "-- ./stages 0 20 11");
    let summed = sandbox.run_json_report(&["flat", "one", "two"]);
    sandbox.run_callmon(&["merge", "one", "two", "-o", "sum", "--with-arguments"]);
    std::fs::remove_file(sandbox.get_path("stages")).unwrap();
    for run in ["one", "two"] {
        std::fs::remove_dir_all(sandbox.get_path(run)).unwrap();
    }

    assert_eq!(sandbox.run_json_report(&["flat", "sum"]), summed);
    assert_eq!(get_function_row(&summed, "counted")["calls"], 111);
    assert!(sandbox.run_callmon(&["flat", "sum", "--by", "line"]).contains("stages.c:7 (steady)"));
    let imbalance = sandbox.run_json_report(&["flat", "sum", "--spread", "process"]);
    assert_eq!(get_function_row(&imbalance, "counted")["mean_calls"], 55.5);
    let diff = sandbox.run_json_report(&["diff", "sum", "sum"]);
    assert_eq!(diff["total"]["after"], summed["total_seconds"]);
}

#[test]
fn many_profiles_are_aggregated_by_default() {
    let sandbox = Sandbox::new();
    build_stages(&sandbox, "stages", "extra", "-pg");
    record_run(&sandbox, "run", "-- ./stages 0 0 7");
    let runs = ["run"; 100];
    sandbox.run_callmon(&[&["merge", "-o", "aggregated"], &runs[..]].concat());
    sandbox.run_callmon(&[&["merge", "-o", "separate", "--keep-processes"], &runs[..]].concat());
    for file in ["aggregated", "separate"] {
        let report = sandbox.run_json_report(&["flat", file]);
        assert_eq!(
            [&get_function_row(&report, "counted")["calls"], &report["processes"]],
            [700, 100]
        );
    }
    sandbox.run_callmon(&["flat", "separate", "--spread", "process"]);
    for option in ["--spread=process", "--by-process", "--process=1"] {
        let error = sandbox.run_failing_callmon(&["flat", "aggregated", option]);
        assert!(error.contains("--keep-processes"), "{error}");
    }
}
