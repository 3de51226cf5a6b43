use super::*;
use crate::analysis::{flat, overview::Overview, tree::CallTree};

fn build_worker(milliseconds: u64) -> Profile {
    let builder = ProfileBuilder::default().with_time("main", "main;work", milliseconds);
    builder.with_time("io", "poll", 1).with_calls("main", "main", "work", 7).finish()
}

fn merge_workers(processes: ProcessMerging, count: u64) -> Profile {
    let mut merger = Merger::new(processes);
    (1..=count).for_each(|milliseconds| merger.add(build_worker(milliseconds)));
    merger.finish()
}

#[test]
fn aggregation_preserves_all_values() {
    let (separate, aggregated) = (
        merge_workers(ProcessMerging::Separate, 100),
        merge_workers(ProcessMerging::Aggregated, 100),
    );
    let rows = |profile| {
        flat::compute_rows(profile, &CallTree::from_profile(profile), flat::Order::SelfTime)
    };
    assert_eq!(rows(&separate), rows(&aggregated));
    let overview = Overview::from_profile(&aggregated);
    assert_eq!((overview.total.ns, overview.calls), (5_150_000_000, 700));
    assert_eq!((overview.processes, overview.threads[0].count), (100, 100));
}

#[test]
fn aggregated_row_count_is_independent_of_profile_count() {
    let data = merge_workers(ProcessMerging::Aggregated, 100).data;
    assert_eq!((data.threads.len(), data.costs.len(), data.arcs.len()), (2, 2, 1));
}

#[test]
fn function_merges_with_and_without_its_source_line() {
    let (mut merger, mut with_lines) = (Merger::default(), build_worker(1));
    let source = Some(SourceLine { file: "work.c".into(), line: 3 });
    with_lines.functions.iter_mut().for_each(|function| function.source = source.clone());
    merger.add(build_worker(1));
    merger.add(with_lines);
    let sources: Vec<_> = merger.finish().functions.into_iter().map(|it| it.source).collect();
    assert_eq!(sources, vec![source; 3]);
}

#[test]
fn dropped_timeline_gives_a_diagnostic_in_a_mixed_mode_merge() {
    let (mut merger, mut traced) = (Merger::new(ProcessMerging::Aggregated), build_worker(1));
    let (thread, stack) = (ThreadId(0), StackId(0));
    let call = TracedCall { thread, stack, start_ns: 0, duration_ns: 1, returned: true };
    (traced.metadata.mode, traced.data.trace) = (Mode::Trace, vec![call]);
    merger.add(build_worker(1));
    merger.add(traced);
    assert!(merger.finish().metadata.diagnostics.contains(&Diagnostic::TimelinesDropped));
}

#[test]
fn a_later_build_takes_the_addresses_of_the_first() {
    let mut merger = Merger::default();
    for (build, address) in [(1, 0x100), (2, 0x900)] {
        let mut profile = ProfileBuilder::default().with_time("main", "work", 1).finish();
        let module = profile.modules.push(Module {
            path: "app".into(),
            build_id: vec![build],
            ..Module::default()
        });
        let function = &mut profile.functions[FunctionId(0)];
        (function.module, function.address) = (Some(module), Some(address));
        profile.locations[LocationId(0)].address = Some(address + 8);
        merger.add(profile);
    }
    let sum = merger.finish();
    assert_eq!(*sum.locations.map(|site| site.address), [Some(0x108), Some(0x100)]);
    assert!(sum.metadata.diagnostics.contains(&Diagnostic::BuildsMerged));
}

#[test]
fn short_process_does_not_set_the_merged_period() {
    let mut merger = Merger::new(ProcessMerging::Separate);
    for (mut profile, period_ns) in [(build_worker(400), 1e6), (build_worker(0), 4e6)] {
        profile.metadata.resolution_ns = period_ns;
        merger.add(profile);
    }
    assert_eq!(merger.finish().metadata.resolution_ns, 1e6);
}
