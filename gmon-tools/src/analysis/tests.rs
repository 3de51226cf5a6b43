use super::call_graph::CallGraph;
use super::flat::{self, Order};
use super::overview::Overview;
use super::tree::CallTree;
use crate::model::*;

pub fn build_example() -> Profile {
    ProfileBuilder::default()
        .with_time("main", "main;cheap;helper", 1)
        .with_time("main", "main;costly;helper", 1000)
        .with_time("main", "main;costly", 9)
        .with_time("worker", "fib;fib;fib", 30)
        .with_time("worker", "fib;fib;helper", 20)
        .with_calls("main", "cheap", "helper", 1)
        .with_calls("main", "costly", "helper", 1)
        .with_calls("worker", "fib", "helper", 5)
        .with_calls("worker", "fib", "fib", 8)
        .finish()
}

/// Name, calls, self and total milliseconds of each row.
pub fn list_flat_rows(profile: &Profile) -> Vec<(&str, Option<u64>, u64, u64)> {
    let rows = flat::compute_rows(profile, &CallTree::from_profile(profile), Order::SelfTime);
    let name = |row: &flat::FlatRow| profile.functions[row.function].name.as_str();
    rows.iter()
        .map(|row| (name(row), row.calls, row.self_values.ns / 1_000_000, row.total.ns / 1_000_000))
        .collect()
}

#[test]
fn totals_count_recursion_once_and_calls_include_it() {
    let expected = [
        ("helper", Some(7), 1021, 1021),
        ("fib", Some(8), 30, 50),
        ("costly", None, 9, 1009),
        ("main", None, 0, 1010),
        ("cheap", None, 0, 1),
    ];
    assert_eq!(list_flat_rows(&build_example()), expected);
}

#[test]
fn edge_time_is_measured_and_not_apportioned_by_calls() {
    let profile = build_example();
    let graph = CallGraph::from_profile(&profile, &CallTree::from_profile(&profile));
    let helper = profile.functions.entries().find(|(_, f)| f.name == "helper").unwrap().0;
    let callers = graph
        .callers(helper)
        .map(|e| (&*profile.functions[e.caller].name, e.calls, e.total.ns / 1_000_000));
    assert_eq!(
        callers.collect::<Vec<_>>(),
        [("costly", Some(1), 1000), ("fib", Some(5), 20), ("cheap", Some(1), 1)]
    );
}

/// `main` calls `a` and `c`, and `a` calls `b`. The totals are stored only in summaries.
pub fn build_summarised_profile() -> Profile {
    let mut builder = ProfileBuilder::default();
    let thread = builder.intern_thread("t");
    let marker = SyntheticFrame::PathsNotKept;
    let site = builder.intern_function_location(Function::from_name(
        marker.name(),
        FunctionKind::Synthetic(marker),
    ));
    let parent = Some(builder.stacks.intern(StackNode { parent: None, location: site }));
    for (caller, name, self_values, total) in [
        (None, "main", 1, 100),
        (Some("main"), "a", 9, 39),
        (Some("a"), "b", 30, 30),
        (Some("main"), "c", 60, 60),
    ] {
        let (caller, callee) = (
            caller.map(|it| builder.intern_named_location(it)),
            builder.intern_named_location(name),
        );
        let stack = builder.stacks.intern(StackNode { parent, location: callee });
        builder.data.costs.push(StackSample::new(thread, stack, self_values * 1_000_000));
        builder.data.arcs.push(CallArc::new(thread, caller, callee, 1));
        builder.data.summaries.push(Summary {
            thread,
            caller,
            callee,
            total_ns: total * 1_000_000,
        });
    }
    builder.finish()
}

#[test]
fn line_total_includes_callees_and_counts_recursion_once() {
    let totals = |mut profile: Profile| {
        let source = Some(SourceLine { file: "all.c".into(), line: 1 });
        profile.locations.iter_mut().for_each(|site| site.source = source.clone());
        let listings = super::source::compute_listings_with_totals(&profile).into_iter();
        let line = |it: super::source::Listing| {
            format!("{} {}", profile.functions[it.function].name, it.lines[&1].total_ns / 1_000_000)
        };
        listings.map(line).collect::<Vec<_>>()
    };
    assert_eq!(
        totals(build_example()),
        ["helper 1021", "fib 50", "costly 1009", "main 1010", "cheap 1"]
    );
    assert_eq!(totals(build_summarised_profile())[..4], ["c 60", "b 30", "a 39", "main 100"]);
}

#[test]
fn a_long_sampling_period_and_merged_threads_are_reported() {
    let mut profile = ProfileBuilder::default().with_time("t", "a", 200).finish();
    profile.metadata.resolution_ns = 1e6;
    assert_eq!(Overview::from_profile(&profile).diagnostics, []);
    (profile.metadata.resolution_ns, profile.data.threads[ThreadId(0)].count) = (1e5, 44);
    let expected = [
        Diagnostic::ThreadsMerged { count: 44 },
        Diagnostic::SamplingPeriodExceeded { requested_ns: 100_000, achieved_ns: 1_000_000 },
    ];
    assert_eq!(Overview::from_profile(&profile).diagnostics, expected);
}
