//! The difference between two snapshots of one run.

use super::merge::Merger;
use crate::model::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::Hash;

/// The wall-clock interval between two snapshots, and what was alive at its end.
///
/// A blocked thread does not update the elapsed times in the file, so they cannot be subtracted.
#[derive(Default)]
pub struct Window {
    pub start_unix_ns: u64,
    pub end_unix_ns: u64,
    /// Indices in the later snapshot.
    pub running_processes: FxHashSet<ProcessId>,
    pub running_threads: FxHashSet<ThreadId>,
}

/// Returns `after` minus `before`. Both must have been merged with separate processes.
pub fn subtract_profiles(before: Profile, after: Profile, window: &Window) -> Profile {
    let (info, earlier_info) = (after.metadata.clone(), before.metadata.clone());
    let later = &after.data;
    let (processes, threads, traced) =
        (later.processes.len(), later.threads.len(), later.trace.len());
    // Merging assigns the same ids to the stacks and sites of both snapshots.
    let mut merger = Merger::default();
    merger.add(after);
    merger.add(before);
    let mut profile = merger.finish();
    let data = &mut profile.data;
    let identities = IdentityMap::from_measurements(data, threads);

    let was_cleared = subtract_rows(data, &identities);
    drop_earlier_trace(data, traced, &identities);
    subtract_threads(data, &identities);
    subtract_processes(data, processes, &identities, info.clock, window);
    limit_thread_times(data, &identities, window);

    profile.metadata =
        Metadata { events: profile.metadata.events, ..subtract_info(info, &earlier_info) };
    if was_cleared {
        let diagnostic = Diagnostic::CountsDecreased;
        profile.metadata.diagnostics.insert(diagnostic);
    }
    profile
}

/// Returns whether any call count decreased.
fn subtract_rows(data: &mut Measurements, identities: &IdentityMap) -> bool {
    let key = |cost: &StackSample| (cost.thread, (cost.stack, cost.activity));
    let is_zero =
        |c: &StackSample| c.self_ns == 0 && c.timing.is_none() && c.events.iter().all(|&n| n == 0);
    identities.subtract(&mut data.costs, key, subtract_cost, is_zero);
    data.costs.retain(|cost| !is_zero(cost));
    identities.subtract(&mut data.overhead, key, subtract_cost, is_zero);
    data.overhead.retain(|cost| !is_zero(cost));

    let key = |sum: &Summary| (sum.thread, (sum.caller, sum.callee));
    let subtract =
        |a: &mut Summary, b: &mut Summary| subtract_common(&mut a.total_ns, &mut b.total_ns);
    identities.subtract(&mut data.summaries, key, subtract, |sum| sum.total_ns == 0);
    data.summaries.retain(|sum| sum.total_ns > 0);

    let key = |arc: &CallArc| (arc.thread, (arc.caller, arc.callee));
    let subtract = |a: &mut CallArc, b: &mut CallArc| {
        subtract_common(&mut a.calls, &mut b.calls);
        subtract_common(&mut a.ambiguous_calls, &mut b.ambiguous_calls);
    };
    let missing = identities.subtract(&mut data.arcs, key, subtract, |arc| arc.calls == 0);
    data.arcs.retain(|arc| arc.calls > 0);
    !missing.is_empty()
}

/// Subtracts the smaller of the two values from both.
fn subtract_common(later: &mut u64, earlier: &mut u64) {
    let common = (*later).min(*earlier);
    (*later, *earlier) = (*later - common, *earlier - common);
}

fn subtract_cost(later: &mut StackSample, earlier: &mut StackSample) {
    subtract_common(&mut later.self_ns, &mut earlier.self_ns);
    subtract_common(&mut later.samples, &mut earlier.samples);
    later.events.iter_mut().zip(&mut earlier.events).for_each(|(a, b)| subtract_common(a, b));
    if let (Some(later), Some(earlier)) = (&mut later.timing, &mut earlier.timing) {
        subtract_common(&mut later.calls, &mut earlier.calls);
    }
    for cost in [later, earlier] {
        cost.timing.take_if(|timing| timing.calls == 0);
    }
}

fn subtract_info(mut info: Metadata, earlier: &Metadata) -> Metadata {
    info.overhead_ns = info.overhead_ns.saturating_sub(earlier.overhead_ns);
    info.cpu_times = CpuTimes::combine(info.cpu_times, earlier.cpu_times, u64::saturating_sub);
    info.run_queue_ns = info.run_queue_ns.saturating_sub(earlier.run_queue_ns);
    info.dropped.calls = info.dropped.calls.saturating_sub(earlier.dropped.calls);
    info.dropped.samples = info.dropped.samples.saturating_sub(earlier.dropped.samples);
    info.dropped.traced_calls =
        info.dropped.traced_calls.saturating_sub(earlier.dropped.traced_calls);
    info.system.iter_mut().for_each(|count| count.subtract(&earlier.system));
    if info.mode != Mode::Sampled {
        info.diagnostics.insert(Diagnostic::ExtremesCoverWholeRun);
    }
    info
}

/// Matches the processes and threads of two snapshots, which share one table with the later first.
struct IdentityMap {
    later_thread_count: usize,
    /// For each process, the first process with the same host, pid and start time.
    processes: Table<ProcessId, ProcessId>,
    /// For each thread, its entry in `processes` and its tid.
    threads: Table<ThreadId, (ProcessId, u32)>,
}

impl IdentityMap {
    fn from_measurements(data: &Measurements, later_thread_count: usize) -> Self {
        let mut first_ids = FxHashMap::default();
        let first = |(id, process): (ProcessId, &Process)| {
            *first_ids
                .entry((process.host.clone(), process.pid, process.started_unix_ns))
                .or_insert(id)
        };
        let processes: Table<ProcessId, _> = data.processes.entries().map(first).collect();
        let threads = data.threads.map(|thread| (processes[thread.process], thread.tid));
        Self { later_thread_count, processes, threads }
    }

    /// Retains the later rows, minus the earlier ones. Returns the unmatched remainder of the
    /// earlier rows.
    fn subtract<R, K: Eq + Hash>(
        &self,
        rows: &mut Vec<R>,
        get_key: impl Fn(&R) -> (ThreadId, K),
        subtract_common: impl Fn(&mut R, &mut R),
        is_zero: impl Fn(&R) -> bool,
    ) -> Vec<R> {
        let is_earlier = |row: &mut R| get_key(row).0.index() >= self.later_thread_count;
        let mut earlier: Vec<_> = rows.extract_if(.., is_earlier).collect();
        // The counts of a finished thread may have been merged into another thread of its process.
        for by_thread in [true, false] {
            let key = |row: &R| {
                let (thread, key) = get_key(row);
                let (process, tid) = self.threads[thread];
                (process, by_thread.then_some(tid), key)
            };
            let mut indices: FxHashMap<_, Vec<usize>> = FxHashMap::default();
            for (index, row) in rows.iter().enumerate() {
                indices.entry(key(row)).or_default().push(index);
            }
            earlier.retain_mut(|row| {
                let Some(matching) = indices.get_mut(&key(row)) else { return !is_zero(row) };
                while let Some(&index) = matching.last() {
                    subtract_common(&mut rows[index], row);
                    if !is_zero(&rows[index]) {
                        break;
                    }
                    matching.pop();
                }
                !is_zero(row)
            });
        }
        earlier
    }
}

fn drop_earlier_trace(data: &mut Measurements, later_call_count: usize, identities: &IdentityMap) {
    let key = |call: &TracedCall| (identities.threads[call.thread].0, call.stack, call.start_ns);
    let earlier = data.trace.split_off(later_call_count);
    let ended: FxHashSet<_> = earlier.iter().filter(|it| it.returned).map(key).collect();
    data.trace.retain(|call| !ended.contains(&key(call)));
}

fn subtract_threads(data: &mut Measurements, identities: &IdentityMap) {
    let all = std::mem::take(&mut data.threads).into_iter().enumerate();
    let mut threads: Vec<_> = all.map(|(index, thread)| (ThreadId::new(index), thread)).collect();
    let subtract = |(_, a): &mut (_, Thread), (_, b): &mut (_, Thread)| {
        subtract_common(&mut a.cpu_ns, &mut b.cpu_ns);
        subtract_common(&mut a.elapsed_ns, &mut b.elapsed_ns);
    };
    let is_zero = |(_, thread): &(_, Thread)| thread.cpu_ns == 0 && thread.elapsed_ns == 0;
    identities.subtract(&mut threads, |(id, _)| (*id, ()), subtract, is_zero);
    data.threads = threads.into_iter().map(|(_, thread)| thread).collect();
}

/// A thread that was alive in both snapshots gets the window's length, which is also the maximum.
fn limit_thread_times(data: &mut Measurements, identities: &IdentityMap, window: &Window) {
    let earlier_threads: FxHashSet<_> =
        identities.threads.iter().skip(identities.later_thread_count).collect();
    for (index, thread) in data.threads.iter_mut().enumerate() {
        let id = ThreadId::new(index);
        let limit_ns = data.processes[thread.process].elapsed_ns.saturating_mul(thread.count);
        let spans_window = window.running_threads.contains(&id)
            && earlier_threads.contains(&identities.threads[id]);
        thread.elapsed_ns = if spans_window { limit_ns } else { thread.elapsed_ns.min(limit_ns) };
    }
}

fn subtract_processes(
    data: &mut Measurements,
    later: usize,
    identities: &IdentityMap,
    clock: Clock,
    window: &Window,
) {
    let mut processes: Vec<_> = std::mem::take(&mut data.processes).into_iter().collect();
    let mut skipped = vec![0; later];
    for (earlier, matching) in
        processes.split_off(later).into_iter().zip(identities.processes.iter().skip(later))
    {
        let Some(process) = processes.get_mut(matching.index()) else { continue };
        let skipped_ns = window.start_unix_ns.saturating_sub(process.started_unix_ns);
        skipped[matching.index()] = skipped_ns;
        process.started_unix_ns += skipped_ns;
        // Pauses are not in `elapsed_ns`, so it can be less than the time before the window.
        let added_ns = process.elapsed_ns.saturating_sub(earlier.elapsed_ns);
        process.elapsed_ns =
            process.elapsed_ns.checked_sub(skipped_ns).unwrap_or(added_ns).min(added_ns);
        process.cpu_ns = process.cpu_ns.saturating_sub(earlier.cpu_ns);
    }
    for (index, process) in processes.iter_mut().enumerate() {
        let limit_ns = window.end_unix_ns.saturating_sub(process.started_unix_ns);
        let is_running = window.running_processes.contains(&ProcessId::new(index));
        process.elapsed_ns = if is_running { limit_ns } else { process.elapsed_ns.min(limit_ns) };
    }
    data.processes = processes.into_iter().collect();
    // Thread CPU timestamps are not relative to the process's start.
    if clock == Clock::ThreadCpu {
        return;
    }
    for call in &mut data.trace {
        let start = skipped[data.threads[call.thread].process.index()];
        let end = call.start_ns.saturating_add(call.duration_ns).saturating_sub(start);
        call.start_ns = call.start_ns.saturating_sub(start);
        call.duration_ns = end - call.start_ns;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::overview::Overview;

    fn subtract_snapshots(before: Profile, after: Profile) -> Profile {
        super::subtract_profiles(
            before,
            after,
            &Window { start_unix_ns: 1000, ..Window::default() },
        )
    }

    #[test]
    fn stale_elapsed_times_do_not_change_the_window_length() {
        let threads = [("busy", 1, 1), ("idle", 2, 1), ("ended", 3, 1)];
        let (mut before, mut after) = (build_snapshot(&threads), build_snapshot(&threads));
        after.data.processes[ProcessId(0)].elapsed_ns = 110;
        after.data.threads[ThreadId(0)].elapsed_ns = 110;
        after.data.threads[ThreadId(2)].elapsed_ns = 105;
        before.metadata.cpu_times = Some(CpuTimes { user_ns: 1, system_ns: 2 });
        after.metadata.cpu_times = Some(CpuTimes { user_ns: 5, system_ns: 9 });
        let window = Window {
            start_unix_ns: 100,
            end_unix_ns: 120,
            running_processes: [ProcessId(0)].into_iter().collect(),
            running_threads: [ThreadId(0), ThreadId(1)].into_iter().collect(),
        };
        let profile = super::subtract_profiles(before, after, &window);
        assert_eq!(Overview::from_profile(&profile).elapsed_ns, 20);
        assert_eq!(profile.data.threads.map(|thread| thread.elapsed_ns).to_vec(), [20; 3]);
        assert_eq!(profile.metadata.cpu_times, Some(CpuTimes { user_ns: 4, system_ns: 7 }));
    }

    fn build_snapshot(threads: &[(&str, u32, u64)]) -> Profile {
        let mut builder = ProfileBuilder::default();
        for &(name, tid, count) in threads {
            builder =
                builder.with_time(name, "main;work", count).with_calls(name, "main", "work", count);
            let thread = builder.intern_thread(name);
            builder.data.threads[thread].tid = tid;
        }
        builder.finish()
    }

    fn count_calls_by_thread(profile: &Profile) -> Vec<(String, u64)> {
        let overview = Overview::from_profile(profile);
        assert_eq!(overview.total.ns, overview.calls * 1_000_000);
        overview.threads.into_iter().map(|group| (group.name, group.calls)).collect()
    }

    #[test]
    fn threads_are_matched_by_tid_after_a_rename() {
        let window = subtract_snapshots(
            build_snapshot(&[("a", 1, 10), ("b", 2, 5)]),
            build_snapshot(&[("c", 2, 9), ("a", 1, 11)]),
        );
        assert_eq!(count_calls_by_thread(&window), [("c".into(), 4), ("a".into(), 1)]);
        assert!(window.metadata.diagnostics.is_empty());
    }

    #[test]
    fn counts_that_moved_to_another_thread_are_not_new() {
        let window = subtract_snapshots(
            build_snapshot(&[("a", 1, 10), ("b", 2, 5)]),
            build_snapshot(&[("a", 1, 18)]),
        );
        assert_eq!(count_calls_by_thread(&window), [("a".into(), 3)]);
    }

    #[test]
    fn a_timeline_in_cpu_time_is_not_moved_by_the_elapsed_time() {
        let (mut before, mut after) =
            (build_snapshot(&[("a", 1, 1)]), build_snapshot(&[("a", 1, 2)]));
        before.data.processes[ProcessId(0)].elapsed_ns = 1000;
        let (thread, stack) = (ThreadId(0), StackId(0));
        let call = TracedCall { thread, stack, start_ns: 20, duration_ns: 5, returned: true };
        (after.metadata.clock, after.data.trace) = (Clock::ThreadCpu, vec![call]);
        assert_eq!(subtract_snapshots(before, after).data.trace, [call]);
    }

    #[test]
    fn cleared_counts_give_a_diagnostic() {
        let window =
            subtract_snapshots(build_snapshot(&[("a", 1, 10)]), build_snapshot(&[("a", 1, 4)]));
        assert_eq!((window.data.arcs.len(), window.metadata.diagnostics.len()), (0, 1));
    }
}
