//! The slowest single calls of a trace.
//!
//! A stall lengthens every call that encloses it. So a call is omitted when a listed call nested in
//! it accounts for more than half of its duration.

use crate::model::*;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

#[derive(Clone, Debug, PartialEq)]
pub struct SlowCall {
    pub call: TracedCall,
    /// The call is missing from the timeline. Only its path's maximum duration is known, so
    /// `call.start_ns` is invalid.
    pub is_evicted: bool,
    /// The called function, then its callers out to the root.
    pub stack: Vec<FunctionId>,
}

#[derive(Clone, Copy)]
struct Candidate {
    call: TracedCall,
    is_evicted: bool,
    is_listed: bool,
}

/// Durations on the timeline and in a path's maximum are rounded separately.
const ROUNDING_NS: u64 = 2;

/// At most `limit` calls of the selected functions, slowest first.
pub fn find_calls(
    profile: &Profile,
    is_selected: impl Fn(FunctionId) -> bool,
    limit: usize,
) -> Vec<SlowCall> {
    let is_selected = |stack| is_selected(profile.get_leaf_function(stack));
    let traced = profile.data.trace.iter().filter(|call| is_selected(call.stack));
    let mut candidates: Vec<_> =
        traced.map(|&call| Candidate { call, is_evicted: false, is_listed: true }).collect();
    omit_enclosing_calls(&mut candidates);
    add_evicted_calls(profile, is_selected, &mut candidates);
    candidates.retain(|candidate| candidate.is_listed);
    candidates.sort_unstable_by_key(|Candidate { call, .. }| {
        (Reverse(call.duration_ns), call.thread, call.start_ns, call.stack)
    });
    let add_stack = |Candidate { call, is_evicted, .. }| {
        let stack =
            walk_stack(profile, call.stack).map(|id| profile.get_leaf_function(id)).collect();
        SlowCall { call, is_evicted, stack }
    };
    candidates.into_iter().take(limit).map(add_stack).collect()
}

fn walk_stack(profile: &Profile, leaf: StackId) -> impl Iterator<Item = StackId> {
    std::iter::successors(Some(leaf), |&id| profile.data.stacks[id].parent)
}

fn omit_enclosing_calls(candidates: &mut [Candidate]) {
    let get_end_ns = |call: TracedCall| call.start_ns.saturating_add(call.duration_ns);
    // Post-order: each call follows the calls nested in it.
    candidates.sort_unstable_by_key(|&Candidate { call, .. }| {
        (call.thread, get_end_ns(call), Reverse((call.start_ns, call.stack)))
    });
    for thread in candidates.chunk_by_mut(|a, b| a.call.thread == b.call.thread) {
        // The start and the longest listed duration of each subtree that has no parent yet.
        let mut subtrees: Vec<(u64, u64)> = Vec::new();
        for Candidate { call, is_listed, .. } in thread {
            let mut nested_ns = 0;
            while let Some((_, listed_ns)) = subtrees.pop_if(|tree| tree.0 >= call.start_ns) {
                nested_ns = nested_ns.max(listed_ns);
            }
            *is_listed = nested_ns <= call.duration_ns / 2;
            subtrees.push((call.start_ns, if *is_listed { call.duration_ns } else { nested_ns }));
        }
    }
}

/// Adds each path's slowest call if it is missing from the timeline.
fn add_evicted_calls(
    profile: &Profile,
    is_selected: impl Fn(StackId) -> bool,
    candidates: &mut Vec<Candidate>,
) {
    let mut slowest_indices = FxHashMap::default();
    for (index, Candidate { call, .. }) in candidates.iter().enumerate() {
        let slowest = slowest_indices.entry((call.thread, call.stack)).or_insert(index);
        if call.duration_ns > candidates[*slowest].call.duration_ns {
            *slowest = index;
        }
    }
    let mut call_counts = FxHashMap::<_, u64>::default();
    for &StackSample { thread, stack, timing, .. } in &profile.data.costs {
        let Some(timing) = timing.filter(|_| is_selected(stack)) else { continue };
        let count = call_counts.entry((thread, stack)).or_default();
        *count = count.saturating_add(timing.calls);
        let known = slowest_indices.get(&(thread, stack));
        let known_ns = known.map_or(0, |&index| candidates[index].call.duration_ns);
        if timing.max_ns > known_ns.saturating_add(ROUNDING_NS) {
            slowest_indices.insert((thread, stack), candidates.len());
            let call = TracedCall {
                thread,
                stack,
                start_ns: 0,
                duration_ns: timing.max_ns,
                returned: true,
            };
            candidates.push(Candidate { call, is_evicted: true, is_listed: true });
        }
    }
    // Callees first, since a stack's id is greater than its parent's.
    let mut paths: Vec<_> = slowest_indices.into_iter().collect();
    paths.sort_unstable_by_key(|&(path, _)| Reverse(path));
    // The longest listed call below each path: of all calls, and of the evicted ones.
    let mut nested_ns = FxHashMap::<_, [u64; 2]>::default();
    for (path @ (thread, stack), index) in paths {
        let Candidate { call, is_evicted, is_listed } = &mut candidates[index];
        let [any_ns, evicted_ns] = nested_ns.get(&path).copied().unwrap_or_default();
        let stall_ns = if *is_evicted { any_ns } else { evicted_ns };
        // Without a start, nesting is certain only in a path's sole call. Otherwise the durations
        // must agree within a tenth.
        let divisor = if call_counts.get(&path) == Some(&1) { 2 } else { 10 };
        *is_listed &= stall_ns <= call.duration_ns - call.duration_ns / divisor;
        if !*is_listed {
            continue;
        }
        let listed_ns = [call.duration_ns, if *is_evicted { call.duration_ns } else { 0 }];
        for ancestor in walk_stack(profile, stack).skip(1) {
            let longest_ns = nested_ns.entry((thread, ancestor)).or_default();
            let updated_ns = [0, 1].map(|column| longest_ns[column].max(listed_ns[column]));
            if std::mem::replace(longest_ns, updated_ns) == updated_ns {
                break;
            }
        }
    }
}
