//! System-wide events, through the `msr` PMU, whose `tsc` counts at a steady rate.

use super::fake_sysfs::FakeSysfs;
use super::*;

const TSC: &str = "msr/tsc/";

fn get_number(value: &Value, key: &str) -> f64 {
    value[key].as_f64().unwrap()
}

#[test]
fn a_multiprocess_run_counts_once_and_attributes_to_no_function() {
    if !can_count(TSC) {
        return;
    }
    let sandbox = build_program("costs");
    let script = "./costs; ./costs; sleep 0.2";
    sandbox.run_callmon(&[
        "record",
        "-o",
        "run",
        "--mode",
        "timed",
        "-e",
        "tsc,faults",
        "sh",
        "-c",
        script,
    ]);
    let flat = sandbox.run_json_report(&["flat", "run"]);
    assert_eq!(flat["mode"], "timed");
    assert_eq!(get_function_row(&flat, "touch")["events"].as_object().unwrap().len(), 1);
    let [run] = &flat["system"].as_array().unwrap()[..] else { panic!("{flat:#}") };
    assert_eq!([&run["name"], &run["scope"]], [TSC, "run"]);
    let hertz = get_number(run, "per_second") / get_number(run, "cpus");
    assert!((1e8..1e10).contains(&hertz), "{run:#}");

    let listed = sandbox.run_json_report(&["events", "run"]);
    let intervals = listed["intervals"].as_array().unwrap();
    assert!(intervals.len() >= 2, "{listed:#}");
    assert_eq!(
        intervals.iter().map(|it| get_number(it, "count")).sum::<f64>(),
        get_number(run, "count")
    );
}

/// The DSU has the `msr` PMU's type, so its "bus_cycles" are the TSC's.
#[test]
fn a_session_reads_a_dsu_on_one_cpu_and_excludes_pauses() {
    if !can_count(TSC) {
        return;
    }
    let sandbox = build_program("sections");
    let msr = std::fs::read_to_string("/sys/bus/event_source/devices/msr/type").unwrap();
    let machine =
        FakeSysfs::new(&sandbox).with_dsu(0, msr.trim().parse().unwrap(), 0, &[("bus_cycles", 0)]);
    let mut program = sandbox.create_command("./sections");
    run_checked(program.arg("arm_dsu_0/bus_cycles/").env("CALLMON_SYSFS", &machine.0));
    let section = &sandbox.run_json_report(&["flat", "first"])["system"][0];
    assert!(section["scope"].as_str().unwrap().ends_with("section 1"), "{section:#}");
    assert_eq!(section["cpus"], 1);
    // The pause is hundreds of times longer than the section.
    assert!((1e8..1e10).contains(&get_number(section, "per_second")), "{section:#}");
    assert!(sandbox.run_json_report(&["flat", "second"])["system"].as_array().unwrap().is_empty());
}
