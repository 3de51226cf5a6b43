//! The call graph. An edge's time is measured from stacks, not apportioned by call counts.

use super::tree::{CallTree, Node, Step};
use super::values::MetricValues;
use crate::model::*;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    pub caller: FunctionId,
    pub callee: FunctionId,
    /// `None` if calls were not counted.
    pub calls: Option<u64>,
    /// The part of `calls` whose caller is an estimate.
    pub ambiguous_calls: u64,
    /// The callee's self values when called by `caller`.
    pub self_values: MetricValues,
    /// The callee's total values when called by `caller`, with recursion counted once.
    pub total: MetricValues,
    /// The part of `total` for which the callee was not already on the stack.
    pub outermost: MetricValues,
}

pub struct CallGraph {
    /// Sorted by total time, descending.
    pub edges: Vec<Edge>,
    incoming: Table<FunctionId, Vec<usize>>,
    outgoing: Table<FunctionId, Vec<usize>>,
}

#[derive(Default)]
struct EdgeMap(FxHashMap<(FunctionId, FunctionId), (Edge, u32)>);

impl EdgeMap {
    /// Returns the edge and its number of occurrences on the current path.
    fn get_or_insert(&mut self, caller: FunctionId, callee: FunctionId) -> &mut (Edge, u32) {
        self.0.entry((caller, callee)).or_insert_with(|| {
            (
                Edge {
                    caller,
                    callee,
                    calls: None,
                    ambiguous_calls: 0,
                    self_values: MetricValues::default(),
                    total: MetricValues::default(),
                    outermost: MetricValues::default(),
                },
                0,
            )
        })
    }
}

impl CallGraph {
    pub fn from_profile(profile: &Profile, tree: &CallTree) -> Self {
        let mut edges = EdgeMap::default();
        let mut recursion_depths = profile.functions.map(|_| 0i32);
        for step in tree.walk() {
            let (Step::Enter(id) | Step::Leave(id)) = step;
            let node = &tree.nodes[id];
            recursion_depths[node.function] += if matches!(step, Step::Enter(_)) { 1 } else { -1 };
            let Some(parent) = node.parent.filter(|_| !tree.is_summarised(profile, node)) else {
                continue;
            };
            let (edge, active_count) =
                edges.get_or_insert(tree.nodes[parent].function, node.function);
            if let Step::Leave(_) = step {
                *active_count -= 1;
                continue;
            }
            edge.self_values.add(&node.self_values);
            if *active_count == 0 {
                edge.total.add(&node.total);
            }
            if recursion_depths[node.function] == 1 {
                edge.outermost.add(&node.total);
            }
            *active_count += 1;
        }
        let get_function = |site: LocationId| profile.locations[site].function;
        for summary in &profile.data.summaries {
            let Some(caller) = summary.caller else { continue };
            let (edge, _) = edges.get_or_insert(get_function(caller), get_function(summary.callee));
            let values = MetricValues::from_ns(summary.total_ns);
            edge.total.add(&values);
            edge.outermost.add(&values);
        }
        for arc in &profile.data.arcs {
            let Some(caller) = arc.caller else { continue };
            let (edge, _) = edges.get_or_insert(get_function(caller), get_function(arc.callee));
            edge.calls = Some(edge.calls.unwrap_or(0).saturating_add(arc.calls));
            edge.ambiguous_calls =
                edge.ambiguous_calls.saturating_add(arc.ambiguous_calls.min(arc.calls));
        }
        let mut edges: Vec<_> = edges.0.into_values().map(|(edge, _)| edge).collect();
        edges.sort_unstable_by_key(|edge| {
            (Reverse((edge.total.ns, edge.calls)), edge.caller, edge.callee)
        });
        let mut incoming = profile.functions.map(|_| Vec::new());
        let mut outgoing = incoming.clone();
        for (index, edge) in edges.iter().enumerate() {
            incoming[edge.callee].push(index);
            outgoing[edge.caller].push(index);
        }
        Self { edges, incoming, outgoing }
    }

    pub fn callers(&self, function: FunctionId) -> impl DoubleEndedIterator<Item = &Edge> {
        self.incoming[function].iter().map(|&index| &self.edges[index])
    }

    pub fn callees(&self, function: FunctionId) -> impl DoubleEndedIterator<Item = &Edge> {
        self.outgoing[function].iter().map(|&index| &self.edges[index])
    }
}

/// The call count and total values of each function where it has no caller.
pub fn sum_root_calls(
    profile: &Profile,
    tree: &CallTree,
) -> BTreeMap<FunctionId, (u64, MetricValues)> {
    let mut root_calls = BTreeMap::<_, (u64, MetricValues)>::new();
    // The time under `[paths not kept]` is added through the summaries.
    let has_summarised_children = |node: &Node| {
        node.children.iter().any(|&child| tree.is_summarised(profile, &tree.nodes[child]))
    };
    for root in
        tree.roots.iter().map(|&id| &tree.nodes[id]).filter(|root| !has_summarised_children(root))
    {
        root_calls.entry(root.function).or_default().1.add(&root.total);
    }
    for arc in profile.data.arcs.iter().filter(|arc| arc.caller.is_none()) {
        let (calls, _) = root_calls.entry(profile.locations[arc.callee].function).or_default();
        *calls = calls.saturating_add(arc.calls);
    }
    for summary in profile.data.summaries.iter().filter(|summary| summary.caller.is_none()) {
        let (_, total) = root_calls.entry(profile.locations[summary.callee].function).or_default();
        total.add(&MetricValues::from_ns(summary.total_ns));
    }
    root_calls
}
