//! Checks each transformation through the analysis of its result.

use super::merge::{Merger, ProcessMerging};
use super::{filter, regroup};
use crate::analysis::flat::Order;
use crate::analysis::imbalance::{Distribution, LoadImbalance};
use crate::analysis::tests::{build_example, build_summarised_profile, list_flat_rows};
use crate::analysis::{overview::Overview, tree::CallTree};
use crate::model::*;

fn select_function(profile: &Profile, name: &str) -> filter::FunctionSet {
    profile.functions.map(|function| function.name == name)
}

#[test]
fn hidden_time_is_attributed_to_the_caller() {
    let mut profile = build_example();
    let hidden = select_function(&profile, "helper");
    filter::hide_functions(&mut profile, &hidden);
    assert_eq!(
        list_flat_rows(&profile)[..2],
        [("costly", None, 1009, 1009), ("fib", Some(8), 50, 50)]
    );
}

#[test]
fn a_focus_keeps_its_stacks_and_their_calls() {
    let mut profile = build_example();
    let selected = select_function(&profile, "cheap");
    filter::focus_functions(&mut profile, &selected);
    assert_eq!(
        list_flat_rows(&profile),
        [("helper", Some(1), 1, 1), ("cheap", None, 0, 1), ("main", None, 0, 1)]
    );
}

#[test]
fn few_samples_after_a_filter_give_a_diagnostic() {
    let mut profile = build_example();
    let selected = select_function(&profile, "fib");
    filter::focus_functions(&mut profile, &selected);
    assert!(
        Overview::from_profile(&profile)
            .diagnostics
            .contains(&Diagnostic::FewSamples { count: 50 })
    );
}

#[test]
fn a_depth_limit_keeps_the_total() {
    let mut profile = build_example();
    filter::limit_depth(&mut profile, 1);
    assert_eq!(list_flat_rows(&profile), [("main", None, 1010, 1010), ("fib", Some(8), 50, 50)]);
}

#[test]
fn a_depth_limit_keeps_unsampled_calls() {
    let builder = ProfileBuilder::default().with_time("t", "main", 5);
    let mut profile = builder
        .with_calls("t", "main", "a", 2)
        .with_calls("t", "a", "b", 3)
        .with_calls("t", "b", "c", 4)
        .finish();
    filter::limit_depth(&mut profile, 3);
    assert_eq!(
        list_flat_rows(&profile),
        [("main", None, 5, 5), ("b", Some(3), 0, 0), ("a", Some(2), 0, 0)]
    );
}

#[test]
fn splitting_by_thread_gives_each_its_own_rows() {
    let profile =
        regroup::split_by_thread_group(build_example(), true, |thread, _| thread.name.clone());
    let helpers: Vec<_> =
        list_flat_rows(&profile).into_iter().filter(|row| row.0 == "helper").collect();
    assert_eq!(helpers, [("helper", Some(2), 1001, 1001), ("helper", Some(5), 20, 20)]);
    assert_eq!(CallTree::from_profile(&profile).roots.len(), 2);
}

#[test]
fn merging_sums_every_number() {
    let mut merger = Merger::default();
    merger.add(build_example());
    merger.add(build_example());
    let sum = merger.finish();
    assert_eq!(list_flat_rows(&sum)[0], ("helper", Some(14), 2042, 2042));
    let overview = Overview::from_profile(&sum);
    assert_eq!((overview.calls, overview.total.samples, overview.threads[0].count), (30, 2120, 2));
}

#[test]
fn summaries_count_once_in_a_unit_and_never_exceed_the_total() {
    let merge_into_unit = |unit_functions: [&str; 2]| {
        let mut profile = build_summarised_profile();
        regroup::group_by_unit(&mut profile, |profile, site| {
            match &profile.functions[site.function] {
                it if unit_functions.contains(&&*it.name) => Function::from_name("unit", it.kind),
                it => it.clone(),
            }
        });
        let (.., total) = list_flat_rows(&profile).into_iter().find(|row| row.0 == "unit").unwrap();
        (total, profile.metadata.diagnostics.contains(&Diagnostic::GroupTotalIsUpperBound))
    };
    assert_eq!(
        [merge_into_unit(["a", "b"]), merge_into_unit(["main", "b"])],
        [(39, false), (100, true)]
    );
}

#[test]
fn hiding_does_not_add_self_time_to_a_summary() {
    let mut profile = build_summarised_profile();
    let hidden = profile.functions.map(|it| it.name == "b" || it.kind != FunctionKind::Code);
    filter::hide_functions(&mut profile, &hidden);
    let expected = [
        ("c", Some(1), 60, 60),
        ("[paths not kept]", None, 30, 100),
        ("a", Some(1), 9, 39),
        ("main", Some(1), 1, 100),
    ];
    assert_eq!(list_flat_rows(&profile), expected);
}

#[test]
fn a_focus_on_a_summary_keeps_the_time_below_it() {
    let mut profile = build_summarised_profile();
    let selected = select_function(&profile, "a");
    filter::focus_functions(&mut profile, &selected);
    assert_eq!(list_flat_rows(&profile)[..2], [("b", Some(1), 30, 30), ("a", Some(1), 9, 39)]);
    assert_eq!(Overview::from_profile(&profile).total.ns, 39_000_000);
}

#[test]
fn the_depth_of_a_summary_is_that_of_its_calls() {
    let mut profile = build_summarised_profile();
    filter::limit_depth(&mut profile, 1);
    assert_eq!(
        list_flat_rows(&profile),
        [("[paths not kept]", None, 99, 100), ("main", Some(1), 1, 100)]
    );
}

#[test]
fn focus_filters_overhead_with_stacks_and_hides_overhead_without() {
    let mut profile =
        ProfileBuilder::default().with_time("t", "a", 5).with_time("t", "b", 7).finish();
    profile.data.overhead = profile.data.costs.clone();
    assert_eq!(Overview::from_profile(&profile).overhead_ns, Some(12_000_000));
    let selected = profile.functions.map(|function| function.name == "a");
    filter::focus_functions(&mut profile, &selected);
    assert_eq!(Overview::from_profile(&profile).overhead_ns, Some(5_000_000));
    profile.metadata.overhead_ns = 1;
    assert_eq!(Overview::from_profile(&profile).overhead_ns, None);
}

#[test]
fn exec_is_not_an_abnormal_exit_in_an_aggregated_merge() {
    let mut merger = Merger::new(ProcessMerging::Aggregated);
    for (pid, started_unix_ns, exited) in [(7, 1, false), (7, 2, true), (8, 3, false)] {
        let mut profile = ProfileBuilder::default().with_time("t", "a", 1).finish();
        profile.data.processes[ProcessId(0)] =
            Process { pid, started_unix_ns, exited, ..Process::default() };
        merger.add(profile);
    }
    let expected = Diagnostic::ProcessesUnfinished { count: 1, process_count: 3 };
    assert!(Overview::from_profile(&merger.finish()).diagnostics.contains(&expected));
}

#[test]
fn absent_tasks_count_as_zero_and_merged_tasks_as_their_mean() {
    let builder = ProfileBuilder::default().with_time("a", "work", 9).with_time("pool", "work", 6);
    let profile = builder.with_time("a", "only", 3).with_calls("a", "main", "only", 6).finish();
    let split = regroup::split_by_thread_group(profile, false, |thread, _| thread.name.clone());
    let imbalance = LoadImbalance::from_profile(
        &split,
        &[("a".into(), 1), ("pool".into(), 2)].into(),
        Order::SelfTime,
    );
    let expected = |min, mean, max| Distribution { min, mean, max, max_group: Some("a".into()) };
    assert_eq!(imbalance.rows[0].self_values, expected(3_000_000, 5e6, 9_000_000));
    assert_eq!(imbalance.rows[1].calls, Some(expected(0, 2.0, 6)));
    assert_eq!(
        (imbalance.task_count, imbalance.task_time),
        (3, expected(3_000_000, 6e6, 12_000_000))
    );
}
