//! gprof's estimate of total times: a caller gets a callee's time in proportion to its calls.

use super::graph::{Graph, Time};
use super::symspec::Filter;

/// `groups` are the graph's cycles and other symbols, callees first.
pub fn propagate_times(graph: &mut Graph, groups: &[Vec<usize>], filter: &Filter) {
    let by_address = |group: &Vec<usize>| {
        let mut members = group.clone();
        members.sort_unstable();
        members
    };
    // The fraction of each node's time that the filter includes.
    let mut weights = vec![0.0; graph.nodes.len()];
    for group in groups.iter().rev() {
        let representative = graph.get_representative(group[0]);
        let inherited = compute_inherited_weight(graph, group, &weights);
        weights[representative] = inherited;
        for member in by_address(group).into_iter().rev() {
            weights[member] = match inherited == 0.0 {
                true => f64::from(filter.includes(member)),
                false => inherited * f64::from(!filter.blocks_inheritance(member)),
            };
            let node = &mut graph.nodes[member];
            node.graph_time.self_time = node.flat_time.self_time * weights[member];
            graph.graph_total += node.graph_time.self_time;
        }
        if group.len() > 1 {
            let counted = group.iter().filter(|&&member| weights[member] != 0.0);
            let self_time =
                counted.fold(0.0, |sum, &member| sum + graph.nodes[member].flat_time.self_time);
            graph.nodes[representative].flat_time.self_time = self_time;
            graph.nodes[representative].graph_time.self_time = self_time * inherited;
        }
    }
    for caller in groups.iter().flat_map(by_address).filter(|&caller| weights[caller] != 0.0) {
        collect_from_callees(graph, caller, &weights);
    }
}

fn compute_inherited_weight(graph: &Graph, group: &[usize], weights: &[f64]) -> f64 {
    let calls = graph.nodes[graph.get_representative(group[0])].calls as f64;
    let arcs = graph.list_entering_arcs(group).filter(|arc| arc.count != 0);
    arcs.fold(0.0, |sum, arc| sum + weights[arc.caller] * (arc.count as f64 / calls))
}

fn collect_from_callees(graph: &mut Graph, caller: usize, weights: &[f64]) {
    let weight = weights[caller];
    for position in (0..graph.nodes[caller].outgoing.len()).rev() {
        let index = graph.nodes[caller].outgoing[position] as usize;
        let arc = graph.arcs[index];
        if arc.count == 0 || arc.is_recursive || weights[arc.callee] == 0.0 {
            continue;
        }
        let callee = &graph.nodes[graph.get_representative(arc.callee)];
        let fraction = arc.count as f64 / callee.calls as f64;
        let time = Time {
            self_time: callee.flat_time.self_time * fraction,
            children: callee.flat_time.children * fraction,
        };
        graph.arcs[index].time =
            Time { self_time: time.self_time * weight, children: time.children * weight };
        for receiver in [Some(caller), graph.nodes[caller].cycle].into_iter().flatten() {
            graph.nodes[receiver].flat_time.children += time.total();
            graph.nodes[receiver].graph_time.children += time.total() * weight;
        }
    }
}
