//! Extends the duration of a timed call over its tail call, which starts after its exit hook.

use super::chains::Weighted;
use super::stacks::Replacement;
use crate::model::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// `data.costs` already refers to the new stacks; `data.trace` is moved to them here.
pub fn extend_durations(
    data: &mut Measurements,
    replacements: &Table<StackId, Weighted<Replacement>>,
) {
    let alternatives = replacements.iter().flatten().map(|it| it.0);
    let tail_called: FxHashSet<_> =
        alternatives.filter(|it| it.inserted_count > 0).map(|it| it.stack).collect();
    if tail_called.is_empty() {
        data.trace.iter_mut().for_each(|call| call.stack = replacements[call.stack][0].0.stack);
        return;
    }
    extend_extremes(data, &tail_called);
    extend_traced_calls(data, replacements);
}

/// Single calls are not stored, so `min_ns` becomes a lower bound and `max_ns` an upper bound.
fn extend_extremes(data: &mut Measurements, tail_called: &FxHashSet<StackId>) {
    let mut timed_costs: Vec<_> = data.costs.iter_mut().filter(|it| it.timing.is_some()).collect();
    timed_costs.sort_by_key(|cost| Reverse(cost.stack));
    let mut tail_calls = FxHashMap::<_, Option<Timing>>::default();
    for cost in timed_costs {
        if let (Some(timing), Some(Some(tail))) =
            (&mut cost.timing, tail_calls.get(&(cost.thread, cost.stack)))
        {
            timing.max_ns = timing.max_ns.saturating_add(tail.max_ns);
            if tail.calls >= timing.calls {
                timing.min_ns = timing.min_ns.saturating_add(tail.min_ns);
            }
        }
        if let Some(parent) =
            data.stacks[cost.stack].parent.filter(|_| tail_called.contains(&cost.stack))
        {
            let merged = tail_calls.entry((cost.thread, parent)).or_default();
            *merged = Timing::merge(*merged, cost.timing);
        }
    }
}

/// The order of the calls selects among alternative chains: the parent is the latest to start.
fn extend_traced_calls(
    data: &mut Measurements,
    replacements: &Table<StackId, Weighted<Replacement>>,
) {
    let Measurements { stacks, trace, .. } = data;
    let mut order: Vec<_> = (0..trace.len()).collect();
    order.sort_by_key(|&index| (trace[index].start_ns, trace[index].stack));
    let mut latest_calls = FxHashMap::<(ThreadId, StackId), usize>::default();
    for index in order {
        let TracedCall { thread, stack, start_ns, duration_ns, returned } = trace[index];
        let find_parent_call =
            |stack: StackId| latest_calls.get(&(thread, stacks[stack].parent?)).copied();
        let alternatives = replacements[stack].iter().rev().map(|it| it.0);
        let Replacement { stack, inserted_count } = alternatives
            .max_by_key(|it| find_parent_call(it.stack).map(|parent| trace[parent].start_ns))
            .expect("every stack has a replacement");
        trace[index].stack = stack;
        let chain = std::iter::successors(Some(stack), |&stack| stacks[stack].parent);
        for parent in chain.take(inserted_count).filter_map(find_parent_call) {
            let call = &mut trace[parent];
            call.duration_ns =
                call.duration_ns.max(start_ns.saturating_add(duration_ns) - call.start_ns);
            call.returned &= returned;
        }
        latest_calls.insert((thread, stack), index);
    }
}
