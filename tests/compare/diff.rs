use super::{build_stages, record_run};
use crate::harness::{CALLMON, Sandbox, decode_utf8, get_function_row, run_unchecked};
use crate::report::profiles::SyntheticProfile;

/// Runs `callmon diff`, and returns its exit code and stderr.
fn run_diff(sandbox: &Sandbox, arguments: &str) -> (i32, String) {
    let output =
        run_unchecked(sandbox.create_command(CALLMON).arg("diff").args(arguments.split(' ')));
    (output.status.code().unwrap(), decode_utf8(&output.stderr))
}

#[test]
fn builds_are_compared_by_name() {
    let sandbox = Sandbox::new();
    build_stages(&sandbox, "old", "removed_function", "-pg");
    build_stages(&sandbox, "new", "added_function", "-finstrument-functions");
    record_run(&sandbox, "before", "-- ./old 0 0 1000");
    record_run(&sandbox, "after", "-- ./new 0 0 1051");

    let report = sandbox.run_json_report(&["diff", "before", "after", "--metric", "calls"]);
    let counted = &report["functions"][0];
    assert_eq!(counted["name"], "counted");
    assert_eq!([&counted["before_calls"], &counted["after_calls"]], [1000, 1051]);
    let statuses = ["counted", "removed_function", "added_function", "hot"]
        .map(|it| &get_function_row(&report, it)["status"]);
    assert_eq!(statuses, ["grew", "gone", "added", "same"]);
    let csv = sandbox.run_callmon(&["diff", "before", "after", "--metric=calls", "--format=csv"]);
    assert!(csv.lines().nth(1).unwrap().starts_with("counted,new,grew,5.1,1000,1051,"), "{csv}");

    let (code, stderr) = run_diff(&sandbox, "before after --metric calls --fail-over 5");
    assert_eq!(code, 1);
    assert!(stderr.contains("calls of counted: 1,000 -> 1,051, +51 (+5.1%)"), "{stderr}");
    assert_eq!(run_diff(&sandbox, "before after --metric calls --fail-over 5.2").0, 0);
    assert_eq!(run_diff(&sandbox, "after before --metric calls --fail-over 0").0, 0);
    assert!(
        sandbox.run_failing_callmon(&["diff", "before", "after", "--metric", "x"]).contains("`x`")
    );
}

#[test]
fn fail_over_accepts_equal_work_and_rejects_a_regression() {
    let sandbox = Sandbox::new();
    build_stages(&sandbox, "stages", "extra", "-finstrument-functions");
    for mode in ["--mode=sampled", "--mode=timed --timebase=thread-cpu"] {
        for (run, work) in [("first", "200 100"), ("again", "200 100"), ("slow", "100 300")] {
            record_run(&sandbox, run, &format!("--force {mode} -- ./stages {work} 10"));
        }
        assert_eq!(run_diff(&sandbox, "first again --fail-over 10"), (0, String::new()), "{mode}");
        let (code, stderr) = run_diff(&sandbox, "first slow --fail-over 50 --flame diff.svg");
        assert_eq!(code, 1, "{mode}");
        assert!(stderr.contains("time of hot") && !stderr.contains("steady"), "{stderr}");

        let svg = std::fs::read_to_string(sandbox.get_path("diff.svg")).unwrap();
        let fill = |name| svg.split_once(name).unwrap().1.split_once("rgb(").unwrap().1;
        assert!(fill("<title>hot (").starts_with("255,"), "{mode}: hot is not red");
        assert!(fill("<title>steady (").split_once(')').unwrap().0.ends_with(",255"));
    }
}

#[test]
fn fail_over_on_calls_rejects_a_run_without_calls() {
    let sandbox = Sandbox::new();
    build_stages(&sandbox, "plain", "extra", "-O2");
    record_run(&sandbox, "run", "-- ./plain 1 1 1");
    let (code, stderr) = run_diff(&sandbox, "run run --metric calls --fail-over 0");
    assert!(code == 2 && stderr.contains("no calls to compare"), "{stderr}");
}

#[test]
fn events_are_compared() {
    let sandbox = Sandbox::new();
    build_stages(&sandbox, "stages", "extra", "-finstrument-functions");
    for run in ["before", "after"] {
        record_run(&sandbox, run, "--mode timed -e page-faults -- ./stages 1 1 1");
    }
    let report = sandbox.run_json_report(&["diff", "before", "after", "--metric", "page-faults"]);
    let flat = sandbox.run_json_report(&["flat", "after"]);
    assert_eq!(report["total"]["after"], flat["events"]["page-faults"]);
    assert!(get_function_row(&report, "hot")["after_self_events"]["page-faults"].is_u64());
    assert_eq!(sandbox.run_json_report(&["diff", "before", "after", "--metric", "faults"]), report);
    let sorted = |name| sandbox.run_json_report(&["flat", "after", "--sort", name]);
    assert_eq!(sorted("faults"), sorted("page-faults"));
}

/// A single-process profile with the given milliseconds in each stack.
fn build_profile(pid: u32, times: &[(&str, u64)]) -> SyntheticProfile {
    let mut profile = SyntheticProfile::default();
    let process = profile.add_process(pid, "app");
    let thread = profile.add_thread(process, pid, "app");
    for &(names, milliseconds) in times {
        let stack = profile.intern_stack(names);
        profile.add_sample(thread, stack, milliseconds).samples = milliseconds;
    }
    profile
}

#[test]
fn fail_over_on_time_rejects_an_empty_run_or_lost_samples() {
    let sandbox = Sandbox::new();
    build_profile(1, &[("work", 500)]).save(&sandbox, "complete");
    build_profile(1, &[]).save(&sandbox, "empty");
    let mut lossy = build_profile(1, &[("work", 100)]);
    lossy.0.metadata.dropped.samples = 900;
    lossy.save(&sandbox, "lossy");
    for (after, cause) in [("empty", "no time to compare"), ("lossy", "lost samples")] {
        let (code, stderr) = run_diff(&sandbox, &format!("complete {after} --fail-over 10"));
        assert!(code == 2 && stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn processes_are_matched_without_their_pids() {
    let sandbox = Sandbox::new();
    build_profile(1, &[("a", 1000), ("b", 9000)]).save(&sandbox, "before");
    build_profile(2, &[("a", 3000), ("b", 7000)]).save(&sandbox, "after");
    let (code, stderr) = run_diff(&sandbox, "before after --by-process --fail-over 10");
    assert!(code == 1 && stderr.contains("self time of app: a: 1.00 s -> 3.00 s"), "{stderr}");
}

#[test]
fn one_pid_on_two_hosts_is_two_processes() {
    let sandbox = Sandbox::new();
    for host in ["east", "west"] {
        let mut profile = build_profile(7, &[("work", 10)]);
        profile.0.data.processes.iter_mut().for_each(|process| process.host = host.to_owned());
        profile.save(&sandbox, host);
    }
    let flat = sandbox.run_json_report(&["flat", "east", "west", "--by-process"]);
    let groups = [0, 1].map(|row| &flat["functions"][row]["thread"]);
    assert_eq!(groups, ["east: app pid 7", "west: app pid 7"]);
}

#[test]
fn regression_message_abbreviates_a_long_name() {
    let sandbox = Sandbox::new();
    let name = format!("table<{}>::find()", "long, ".repeat(100));
    build_profile(1, &[(&name, 1000)]).save(&sandbox, "before");
    build_profile(1, &[(&name, 3000)]).save(&sandbox, "after");
    let (_, stderr) = run_diff(&sandbox, "before after --fail-over 10");
    assert!(stderr.contains("self time of table<…>::find(): 1.00 s -> 3.00 s"), "{stderr}");
}

#[test]
fn text_omits_zero_rows_and_explains_insignificant_changes() {
    let sandbox = Sandbox::new();
    build_profile(1, &[("outer;work", 1000), ("outer;rare", 2)]).save(&sandbox, "before");
    build_profile(1, &[("outer;work", 3000)]).save(&sandbox, "after");
    let text = sandbox.run_callmon(&["diff", "before", "after"]);
    assert!(
        text.lines().any(|line| line.contains("n.s.") && line.ends_with("rare"))
            && text.contains("n.s.: not significant")
            && !text.contains("outer"),
        "{text}"
    );
    assert!(sandbox.run_callmon(&["diff", "before", "after", "--total"]).contains("outer"));
    let report = sandbox.run_json_report(&["diff", "before", "after"]);
    assert_eq!(
        ["rare", "outer"].map(|it| &get_function_row(&report, it)["status"]),
        ["noise", "same"]
    );
}

#[test]
fn fail_over_on_lost_calls_advises_disk_space() {
    let sandbox = Sandbox::new();
    for (name, lost_count) in [("complete", 0), ("lossy", 5)] {
        let mut profile = build_profile(1, &[("main;work", 100)]);
        let (caller, callee) = (profile.intern_site("main"), profile.intern_site("work"));
        profile.add_arc(profile.0.data.costs[0].thread, caller, callee, 10);
        profile.0.metadata.dropped.calls = lost_count;
        profile.save(&sandbox, name);
    }
    assert_eq!(run_diff(&sandbox, "complete complete --metric calls --fail-over 0").0, 0);
    for runs in ["complete lossy", "lossy complete"] {
        let (code, stderr) = run_diff(&sandbox, &format!("{runs} --metric calls --fail-over 0"));
        assert_eq!(code, 2, "{stderr}");
        assert!(
            ["lossy", "disk", "ulimit -f"].iter().all(|part| stderr.contains(part)),
            "{stderr}"
        );
        // `--memory` limits stacks and paths; it never causes lost calls.
        assert!(!stderr.contains("--memory"), "{stderr}");
    }
}
