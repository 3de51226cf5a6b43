//! Estimates call stacks for a profile that has only self times and arcs.
//!
//! Like gprof, this assumes that all calls of a function cost the same. Cycles are first broken
//! at the arcs with the fewest calls. Up to `MAX_PATHS` of the hottest paths are enumerated, and
//! each function's remaining time is attributed to the path through its most frequent callers.

use crate::model::*;
use petgraph::{algo::kosaraju_scc, graph::DiGraph};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The maximum number of paths, in addition to one for each function.
const MAX_PATHS: usize = 100_000;

/// Assigns callers to each sample, based on the arcs. Every site keeps its exact self time.
pub fn estimate_stacks(profile: &mut Profile) {
    let mut costs = vec![Vec::new(); profile.functions.len()];
    for cost in std::mem::take(&mut profile.data.costs) {
        let site = profile.data.stacks[cost.stack].location;
        costs[profile.locations[site].function.index()].push((site, cost));
    }
    let self_ns =
        |costs: &Vec<(LocationId, StackSample)>| costs.iter().map(|(_, c)| c.self_ns as f64).sum();
    let graph = AcyclicGraph::new(profile, costs.iter().map(self_ns).collect());

    let mut tree = StackTree::default();
    let mut shares = graph.enumerate_hot_paths(&mut tree);
    graph.add_remainders(&mut tree, &mut shares);
    for (costs, shares) in costs.into_iter().zip(shares) {
        distribute_samples(costs, &shares, &mut tree, &mut profile.data.costs);
    }
    profile.data.stacks = tree.0.into_table();
    profile.metadata.diagnostics.insert(Diagnostic::StacksEstimated);
}

/// All the calls from one function to another.
#[derive(Clone, Copy)]
struct Edge {
    caller: usize,
    callee: usize,
    calls: u64,
    /// The first of the call sites.
    site: LocationId,
}

/// The fraction of a function's time that is spent under one stack of callers.
#[derive(Clone, Copy)]
struct Share {
    callers: Option<StackId>,
    fraction: f64,
}

struct AcyclicGraph {
    /// Topological order.
    order: Vec<usize>,
    callees: Vec<Vec<Edge>>,
    /// Call counts after cycles were broken, and the part of them without a caller.
    calls: Vec<f64>,
    external_calls: Vec<f64>,
    total_ns: Vec<f64>,
}

impl AcyclicGraph {
    fn new(profile: &Profile, self_ns: Vec<f64>) -> Self {
        let (mut callees, external_calls) = collect_edges(profile);
        let order = sort_topologically(&callees, &external_calls);
        let mut ranks = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &function)| ranks[function] = rank);
        let mut calls = external_calls.clone();
        for edges in &mut callees {
            edges.retain(|edge| ranks[edge.caller] < ranks[edge.callee]);
            edges.iter().for_each(|edge| calls[edge.callee] += edge.calls as f64);
        }
        let mut graph = Self { order, callees, calls, external_calls, total_ns: self_ns };
        for &function in graph.order.iter().rev() {
            let get_callee_ns =
                |edge: &Edge| graph.get_edge_fraction(edge) * graph.total_ns[edge.callee];
            graph.total_ns[function] +=
                graph.callees[function].iter().map(get_callee_ns).sum::<f64>();
        }
        graph
    }

    fn get_edge_fraction(&self, edge: &Edge) -> f64 {
        edge.calls as f64 / self.calls[edge.callee]
    }

    fn get_root_fraction(&self, function: usize) -> f64 {
        let calls = self.calls[function];
        if calls == 0.0 { 1.0 } else { self.external_calls[function] / calls }
    }

    fn enumerate_hot_paths(&self, tree: &mut StackTree) -> Vec<Vec<Share>> {
        let candidate = |function: usize, callers: Option<StackId>, fraction: f64| {
            let ns = (fraction * self.total_ns[function]) as u64;
            (ns > 0).then_some((ns, Reverse(function), callers, fraction.to_bits()))
        };
        let root = |&function: &usize| candidate(function, None, self.get_root_fraction(function));
        let mut queue: BinaryHeap<_> = self.order.iter().filter_map(root).collect();
        let (mut shares, mut remaining_paths) = (vec![Vec::new(); self.order.len()], MAX_PATHS);
        while let Some((_, Reverse(function), callers, fraction)) = queue.pop() {
            let fraction = f64::from_bits(fraction);
            shares[function].push(Share { callers, fraction });
            let has_time = |edge: &&Edge| self.total_ns[edge.callee] > 0.0;
            for edge in self.callees[function].iter().filter(has_time).take(remaining_paths) {
                let callers = Some(tree.intern_child(callers, edge.site));
                queue.extend(candidate(
                    edge.callee,
                    callers,
                    fraction * self.get_edge_fraction(edge),
                ));
                remaining_paths -= 1;
            }
        }
        shares
    }

    fn add_remainders(&self, tree: &mut StackTree, shares: &mut [Vec<Share>]) {
        let mut top_edges: Vec<Option<&Edge>> = vec![None; shares.len()];
        let mut top_callers = vec![None; shares.len()];
        for &function in self.order.iter().filter(|&&function| self.total_ns[function] > 0.0) {
            let callers = top_edges[function]
                .map(|edge| tree.intern_child(top_callers[edge.caller], edge.site));
            top_callers[function] = callers;
            for edge in &self.callees[function] {
                if top_edges[edge.callee].is_none_or(|best| best.calls < edge.calls) {
                    top_edges[edge.callee] = Some(edge);
                }
            }
            let assigned_fraction: f64 = shares[function].iter().map(|share| share.fraction).sum();
            if assigned_fraction < 1.0 - 1e-9 {
                shares[function].push(Share { callers, fraction: 1.0 - assigned_fraction });
            }
        }
    }
}

/// Returns each function's outgoing edges, and its call count from outside the profile.
fn collect_edges(profile: &Profile) -> (Vec<Vec<Edge>>, Vec<f64>) {
    let function = |site: LocationId| profile.locations[site].function.index();
    let mut callees = vec![Vec::new(); profile.functions.len()];
    let mut external_calls = vec![0.0; profile.functions.len()];
    for arc in profile.data.arcs.iter().filter(|arc| arc.calls > 0) {
        let (callee, calls) = (function(arc.callee), arc.calls);
        match arc.caller.map(|site| (site, function(site))) {
            Some((site, caller)) => callees[caller].push(Edge { caller, callee, calls, site }),
            None => external_calls[callee] += calls as f64,
        }
    }
    for edges in &mut callees {
        edges.sort_by_key(|edge| edge.callee);
        edges.dedup_by(|duplicate, first| {
            let is_duplicate = duplicate.callee == first.callee;
            first.calls =
                first.calls.saturating_add(if is_duplicate { duplicate.calls } else { 0 });
            is_duplicate
        });
    }
    (callees, external_calls)
}

/// Orders callers before callees. Within a cycle, the next function is the one with the highest
/// call count from the functions already ordered, so that the back edges are the recursive ones.
fn sort_topologically(callees: &[Vec<Edge>], external_calls: &[f64]) -> Vec<usize> {
    let mut max_calls: Vec<u64> = external_calls.iter().map(|&calls| calls as u64).collect();
    let mut is_pending = vec![false; callees.len()];
    let mut order = Vec::with_capacity(callees.len());
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<_> = callees.iter().map(|_| graph.add_node(())).collect();
    let arcs = callees.iter().flatten();
    graph.extend_with_edges(arcs.map(|edge| (nodes[edge.caller], nodes[edge.callee])));
    for component in kosaraju_scc(&graph).into_iter().rev() {
        let functions: Vec<_> = component.into_iter().map(|node| node.index()).collect();
        functions.iter().for_each(|&function| is_pending[function] = true);
        // Ties are resolved in FIFO order, which keeps the stacks shallow.
        let entry = |&function: &usize| (max_calls[function], Reverse(0), Reverse(function));
        let mut queue: BinaryHeap<_> = functions.iter().map(entry).collect();
        while let Some((_, _, Reverse(function))) = queue.pop() {
            if !std::mem::take(&mut is_pending[function]) {
                continue;
            }
            order.push(function);
            for edge in &callees[function] {
                if edge.calls > max_calls[edge.callee] {
                    max_calls[edge.callee] = edge.calls;
                    if is_pending[edge.callee] {
                        queue.push((edge.calls, Reverse(order.len()), Reverse(edge.callee)));
                    }
                }
            }
        }
    }
    order
}

/// Distributes a function's samples over its shares in one merge pass, so that the row count is the
/// sum of the two lengths and not their product.
fn distribute_samples(
    costs: Vec<(LocationId, StackSample)>,
    shares: &[Share],
    tree: &mut StackTree,
    rows: &mut Vec<StackSample>,
) {
    let total_ns: f64 = costs.iter().map(|(_, cost)| cost.self_ns as f64).sum();
    let (mut shares, mut callers, mut remaining_ns) = (shares.iter(), None, 0);
    for (site, mut remainder) in costs {
        while remainder.self_ns > 0 {
            if remaining_ns == 0 {
                let share = shares.next();
                callers = share.map_or(callers, |share| share.callers);
                remaining_ns = share.map_or(u64::MAX, |s| (s.fraction * total_ns).round() as u64);
                continue;
            }
            let self_ns = remainder.self_ns.min(remaining_ns);
            let samples =
                u128::from(remainder.samples) * u128::from(self_ns) / u128::from(remainder.self_ns);
            let (stack, samples) = (tree.intern_child(callers, site), samples as u64);
            rows.push(StackSample { stack, self_ns, samples, ..remainder.clone() });
            remainder.self_ns -= self_ns;
            remainder.samples -= samples;
            remaining_ns -= self_ns;
        }
    }
}

#[derive(Default)]
struct StackTree(Interner<StackId, StackNode>);

impl StackTree {
    fn intern_child(&mut self, parent: Option<StackId>, site: LocationId) -> StackId {
        self.0.intern(StackNode { parent, location: site })
    }
}
