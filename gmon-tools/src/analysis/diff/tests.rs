use super::*;

const THRESHOLD: RegressionThreshold =
    RegressionThreshold { percent: 10.0, min_share_percent: 5.0 };

/// Each function is called from `main` once for each of its milliseconds.
fn build_side(functions: &[(&str, u64)]) -> Side {
    let add = |builder: ProfileBuilder, &(name, count): &(&str, u64)| {
        builder.with_time("t", &format!("main;{name}"), count).with_calls("t", "main", name, count)
    };
    Side::from_profile(functions.iter().fold(ProfileBuilder::default(), add).finish())
}

fn compare_times(before: &[(&str, u64)], after: &[(&str, u64)]) -> Comparison {
    Comparison::from_sides([build_side(before), build_side(after)], 0.1)
}

fn get_name<'a>(comparison: &'a Comparison, row: &DiffRow) -> &'a str {
    let (profile, function) = comparison.get_function(row);
    &profile.functions[function].name
}

fn list_regressions<'a>(comparison: &'a Comparison, metric: &Metric) -> Vec<&'a str> {
    let failures = comparison.find_regressions(metric, THRESHOLD).into_iter();
    failures.map(|it| it.function.map_or("all", |(row, _)| get_name(comparison, row))).collect()
}

#[test]
fn significance_depends_on_sample_count() {
    let few = compare_times(&[("a", 10), ("b", 90)], &[("a", 15), ("b", 85)]);
    assert_eq!(list_regressions(&few, &Metric::Time), [""; 0]);
    let many = compare_times(&[("a", 1000), ("b", 9000)], &[("a", 1500), ("b", 8500)]);
    assert_eq!(list_regressions(&many, &Metric::Time), ["a"]);
}

#[test]
fn function_below_min_share_is_not_a_regression() {
    let comparison = compare_times(&[("a", 100), ("b", 9900)], &[("a", 400), ("b", 9600)]);
    assert_eq!(list_regressions(&comparison, &Metric::Time), [""; 0]);
}

#[test]
fn call_count_threshold_is_exact() {
    assert_eq!(
        list_regressions(&compare_times(&[("a", 1000)], &[("a", 1100)]), &Metric::Calls),
        [""; 0]
    );
    assert_eq!(
        list_regressions(&compare_times(&[("a", 1000)], &[("a", 1101)]), &Metric::Calls),
        ["all", "a"]
    );
}

#[test]
fn renamed_function_is_not_a_regression_but_added_work_is() {
    let renamed = compare_times(&[("old", 1000)], &[("new", 1000)]);
    let presence = |row| (get_name(&renamed, row), renamed.get_presence(row));
    assert_eq!(
        renamed.rows.iter().map(presence).collect::<Vec<_>>(),
        [("main", Presence::Both), ("new", Presence::Added), ("old", Presence::Removed)]
    );
    assert_eq!(list_regressions(&renamed, &Metric::Time), [""; 0]);
    let extended = compare_times(&[("old", 1000)], &[("old", 1000), ("new", 500)]);
    assert_eq!(list_regressions(&extended, &Metric::Time), ["all", "main"]);
}

#[test]
fn unsampled_function_is_not_removed() {
    let build_uncounted_side =
        |name| Side::from_profile(ProfileBuilder::default().with_time("t", name, 1000).finish());
    for before in [build_uncounted_side("old"), build_side(&[("old", 1000)])] {
        let comparison = Comparison::from_sides([before, build_uncounted_side("new")], 0.1);
        assert!(comparison.rows.iter().all(|row| comparison.get_presence(row) == Presence::Both));
        assert_eq!(list_regressions(&comparison, &Metric::Time), [""; 0]);
    }
}

#[test]
fn significant_changes_sort_first() {
    let mut comparison =
        compare_times(&[("big", 9000), ("small", 10)], &[("big", 9500), ("small", 200)]);
    comparison.sort_rows(&Metric::Time, CostKind::SelfCost);
    let names: Vec<_> = comparison.rows.iter().map(|row| get_name(&comparison, row)).collect();
    assert_eq!(names, ["small", "big", "main"]);
}

/// A profile of 20 functions, each called once.
fn build_broad_side(build_id: u8, milliseconds: impl Fn(usize) -> u64) -> Side {
    let mut builder = ProfileBuilder::default();
    for index in 0..20 {
        let name = format!("f{index}");
        builder =
            builder.with_time("t", &name, milliseconds(index)).with_calls("t", "main", &name, 1);
    }
    let module = builder.modules.intern(Module { build_id: vec![build_id], ..Module::default() });
    let mut profile = builder.finish();
    profile.functions.iter_mut().for_each(|function| function.module = Some(module));
    Side::from_profile(profile)
}

#[test]
fn uniform_slowdown_of_the_same_build_is_host_drift() {
    let compare_with_baseline =
        |after| Comparison::from_sides([build_broad_side(1, |_| 500), after], 0.1);
    let busy = compare_with_baseline(build_broad_side(1, |_| 900));
    assert_eq!(list_regressions(&busy, &Metric::Time), [""; 0]);
    assert_eq!(busy.list_notes(), [ComparisonNote::HostSpeedsDiffer { drift: 0.8 }]);
    assert_eq!(
        list_regressions(&compare_with_baseline(build_broad_side(2, |_| 900)), &Metric::Time)[0],
        "all"
    );
    let one_slow =
        compare_with_baseline(build_broad_side(1, |index| if index == 7 { 1500 } else { 500 }));
    assert_eq!(list_regressions(&one_slow, &Metric::Time), ["f7"]);
}

#[test]
fn events_are_matched_by_name_and_checked_for_regressions() {
    let build_event_side = |names: &[&str], counts: &[u64]| {
        let mut profile = ProfileBuilder::default().with_time("t", "work", 1000).finish();
        profile.metadata.events = names.iter().map(|&name| name.to_owned()).collect();
        profile.data.costs[0].events = counts.to_vec();
        Side::from_profile(profile)
    };
    let sides = [
        build_event_side(&["cycles", "faults"], &[9, 4000]),
        build_event_side(&["faults"], &[8000]),
    ];
    let (comparison, faults) = (
        Comparison::from_sides(sides, 0.1),
        Metric::Event { column: 1, name: "faults".to_owned() },
    );
    assert_eq!(comparison.list_common_events().collect::<Vec<_>>(), std::slice::from_ref(&faults));
    assert_eq!(comparison.compute_total_change(&faults).compute_percent(), Some(100.0));
    assert_eq!(list_regressions(&comparison, &faults), ["all", "work"]);
    assert_eq!(list_regressions(&comparison, &Metric::Time), [""; 0]);
}

#[test]
fn identical_work_on_a_busy_host_passes_but_another_build_fails() {
    let build_side = |build_id: u8, milliseconds: u64, contention: u64| {
        let mut builder = ProfileBuilder::default()
            .with_time("t", "work", milliseconds)
            .with_calls("t", "main", "work", 1);
        builder.modules.intern(Module {
            build_id: vec![build_id],
            is_executable: true,
            cache_directory: Some("run".into()),
            ..Module::default()
        });
        builder.data.processes[ProcessId(0)].command = vec!["app".into()];
        let thread = &mut builder.data.threads[ThreadId(0)];
        (thread.cpu_ns, thread.elapsed_ns) = (milliseconds, milliseconds * contention);
        Side::from_profile(builder.finish())
    };
    let is_regression = |build_id, milliseconds, contention| {
        let sides =
            [build_side(1, 1000, contention), build_side(build_id, milliseconds, contention)];
        !list_regressions(&Comparison::from_sides(sides, 0.1), &Metric::Time).is_empty()
    };
    assert!(!is_regression(1, 1300, 3));
    assert!(is_regression(2, 1300, 3));
    assert!(is_regression(1, 1300, 1));
    assert!(is_regression(1, 2500, 3));
}
