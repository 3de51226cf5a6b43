//! The sequences of tail jumps that lead from a call to a function.

use super::flow::{Inflow, SiteFlow, Source};
use crate::model::CodeAddress;
use petgraph::algo::{dijkstra, kosaraju_scc};
use petgraph::graphmap::DiGraphMap;

/// Bounds the number of stacks into which one recorded stack is divided.
const MAX_ALTERNATIVES: usize = 8;

/// Alternatives with probabilities that sum to 1, the most probable first.
pub type Weighted<T> = Vec<(T, f64)>;

/// Each function that jumped, with the site of its jump, outermost first.
pub type Chain = Vec<(CodeAddress, CodeAddress)>;

pub fn normalize<T>(mut alternatives: Weighted<T>) -> Weighted<T> {
    alternatives.sort_by(|a, b| b.1.total_cmp(&a.1));
    alternatives.truncate(MAX_ALTERNATIVES);
    let weight_sum: f64 = alternatives.iter().map(|it| it.1).sum();
    alternatives.iter_mut().for_each(|it| it.1 /= weight_sum);
    alternatives
}

pub struct Chains<'a> {
    flow: SiteFlow<'a>,
    by_node: Vec<Weighted<Chain>>,
}

impl<'a> Chains<'a> {
    /// Within a cycle, only the shortest chains are kept.
    pub fn new(flow: SiteFlow<'a>) -> Self {
        let call = flow.nodes.len();
        let mut graph = DiGraphMap::<usize, ()>::new();
        graph.add_node(call);
        for (index, node) in flow.nodes.iter().enumerate() {
            for inflow in &node.inflows {
                let source =
                    if let Source::Jump { node, .. } = inflow.source { node } else { call };
                graph.add_edge(source, index, ());
            }
        }
        let depths = dijkstra(&graph, call, None, |_| 1u32);
        let mut chains = Self { by_node: vec![Vec::new(); call], flow };
        for mut component in kosaraju_scc(&graph).into_iter().rev() {
            component.retain(|&node| node != call);
            component.sort_by_key(|node| depths.get(node).copied().unwrap_or(u32::MAX));
            for level in component.chunk_by(|a, b| depths.get(a) == depths.get(b)) {
                let extend =
                    |&node: &usize| (node, chains.extend_chains(&chains.flow.nodes[node].inflows));
                for (node, extended) in level.iter().map(extend).collect::<Vec<_>>() {
                    chains.by_node[node] = extended;
                }
            }
        }
        chains
    }

    fn extend_chains(&self, inflows: &[Inflow]) -> Weighted<Chain> {
        let mut chains = Weighted::<Chain>::new();
        let mut add = |chain: Chain, weight| match chains.iter_mut().find(|it| it.0 == chain) {
            Some(known) => known.1 += weight,
            None => chains.push((chain, weight)),
        };
        for inflow in inflows {
            match inflow.source {
                Source::Call => add(Chain::new(), inflow.calls as f64),
                Source::Jump { node, site } => {
                    for (prefix, probability) in &self.by_node[node] {
                        let link = (self.flow.nodes[node].function, site);
                        add([&prefix[..], &[link]].concat(), probability * inflow.calls as f64);
                    }
                }
            }
        }
        normalize(chains)
    }

    /// Empty if the code has no path to `function`.
    pub fn find_chains(&self, function: CodeAddress) -> Weighted<Chain> {
        match self.flow.node_indexes.get(&function) {
            Some(&node) => self.by_node[node].clone(),
            None => self.extend_chains(&self.flow.estimate_uncounted_inflows(function)),
        }
    }
}
