//! One of callmon's own profiles in gprof's terms. Times are those of `callmon flat` and
//! `callmon graph`; nothing is propagated.

use super::Analysis;
use super::graph::{Graph, Sampling, Time};
use super::options::{Options, Report};
use super::symspec::Filters;
use super::table::{Symbol, SymbolTable};
use crate::analysis::{call_graph::CallGraph, flat, tree::CallTree, values::MetricValues};
use crate::elf::symbol_names::split_clone_suffix;
use crate::formats::gmon::Unit;
use crate::model::*;
use anyhow::Result;
use std::collections::BTreeMap;

pub fn analyse_profile(mut profile: Profile, options: &Options) -> Result<Analysis> {
    let lines = if options.by_line { sum_line_times(&profile) } else { BTreeMap::new() };
    let table = build_symbol_table(&profile, &lines);
    let mut warnings = Vec::new();
    let filters = Filters::new(&table, &options.symspecs, &mut warnings)?;

    let rate = 1e9 / profile.metadata.resolution_ns.max(1.0);
    let sampling = Sampling { rate, unit: Unit::seconds(), bytes_per_bin: 1 };
    let mut graph = Graph::new(table.symbols.len(), sampling);
    let mut tree = CallTree::from_profile(&profile);
    add_flat_times(&mut graph, &profile, &tree, &lines);
    let kept = graph.nodes.iter().enumerate().filter(|(symbol, _)| filters.flat.includes(*symbol));
    graph.flat_total = kept.map(|(_, node)| node.flat_time.self_time).sum();

    if !options.symspecs.is_empty() {
        truncate_stacks(&mut profile, &filters);
        tree = CallTree::from_profile(&profile);
    }
    add_graph(&mut graph, &profile, &tree, &filters);
    let groups = graph.find_cycles();
    add_cycle_times(&mut graph);
    graph.mark_visible(&groups, &filters.graph);
    graph.rank_nodes(&table.symbols);
    let available = [Report::Flat, Report::Graph].into();
    Ok(Analysis { table, graph, filters, objects: None, available, is_measured: true, warnings })
}

/// For each line of a function: its lowest sampled address, and its self time in nanoseconds.
type LineTimes = BTreeMap<(FunctionId, SourceLine), (u64, u64)>;

fn sum_line_times(profile: &Profile) -> LineTimes {
    let mut lines = LineTimes::new();
    for cost in profile.data.costs.iter().filter(|cost| cost.self_ns > 0) {
        let location = &profile.locations[profile.data.stacks[cost.stack].location];
        // A function's own symbol represents its first line.
        let is_later =
            |source: &_| Some(source) != profile.functions[location.function].source.as_ref();
        let Some(source) = location.source.clone().filter(is_later) else { continue };
        let (address, ns) = lines.entry((location.function, source)).or_insert((u64::MAX, 0));
        *address = location.address.unwrap_or(0).min(*address);
        *ns = ns.saturating_add(cost.self_ns);
    }
    lines
}

/// A symbol for each function, at the index of its id, then one for each line.
fn build_symbol_table(profile: &Profile, lines: &LineTimes) -> SymbolTable {
    let symbol = |function: &Function, address: u64, source: Option<SourceLine>| Symbol {
        name: split_clone_suffix(&function.symbol).0.to_owned(),
        address,
        source,
        ..Symbol::default()
    };
    let functions = profile.functions.iter().map(|function| Symbol {
        is_function: true,
        ..symbol(function, function.address.unwrap_or(0), function.source.clone())
    });
    let lines = lines.iter().map(|((function, source), &(address, _))| {
        symbol(&profile.functions[*function], address, Some(source.clone()))
    });
    SymbolTable::from_unsorted(functions.chain(lines).collect())
}

fn convert_to_samples(graph: &Graph, ns: u64) -> f64 {
    ns as f64 * graph.sampling.rate / 1e9
}

fn convert_to_time(graph: &Graph, flat_time: &MetricValues, total: &MetricValues) -> Time {
    Time {
        self_time: convert_to_samples(graph, flat_time.ns),
        children: convert_to_samples(graph, total.ns.saturating_sub(flat_time.ns)),
    }
}

fn add_flat_times(graph: &mut Graph, profile: &Profile, tree: &CallTree, lines: &LineTimes) {
    let mut rows = flat::compute_rows_by_function(profile, tree);
    for (symbol, ((function, _), &(_, ns))) in (rows.len()..).zip(lines) {
        graph.nodes[symbol].flat_time.self_time = convert_to_samples(graph, ns);
        rows[*function].self_values.ns = rows[*function].self_values.ns.saturating_sub(ns);
    }
    for row in rows {
        graph.nodes[row.function.index()].flat_time =
            convert_to_time(graph, &row.self_values, &row.total);
    }
}

/// Applies `-n`, `-N` and `-k`: time does not propagate through an uncounted function or a deleted
/// arc.
fn truncate_stacks(profile: &mut Profile, filters: &Filters) {
    let Profile { locations, data, .. } = profile;
    let function = |location: LocationId| locations[location].function.index();
    let mut counted: Table<StackId, Option<usize>> = Table::default();
    for node in data.stacks.iter_mut() {
        let (callee, caller) = (function(node.location), node.parent.and_then(|p| counted[p]));
        let caller = caller.filter(|&caller| filters.arcs.includes(caller, callee));
        let counts = match caller {
            Some(_) => !filters.time.blocks_inheritance(callee),
            None => filters.time.includes(callee),
        };
        node.parent = node.parent.filter(|_| caller.is_some());
        counted.push(counts.then_some(callee));
    }
    data.costs.retain(|cost| counted[cost.stack].is_some());
    data.summaries.retain(|summary| !filters.time.blocks_inheritance(function(summary.callee)));
}

fn add_graph(graph: &mut Graph, profile: &Profile, tree: &CallTree, filters: &Filters) {
    for row in flat::compute_rows_by_function(profile, tree) {
        let graph_time = convert_to_time(graph, &row.self_values, &row.total);
        graph.nodes[row.function.index()].graph_time = graph_time;
        graph.graph_total += graph_time.self_time;
    }
    for edge in CallGraph::from_profile(profile, tree).edges {
        let (caller, callee) = (edge.caller.index(), edge.callee.index());
        if filters.arcs.includes(caller, callee) && (edge.calls.is_some() || edge.total.ns > 0) {
            let time = convert_to_time(graph, &edge.self_values, &edge.total);
            graph.add_calls(caller, callee, edge.calls.unwrap_or(0)).time = time;
        }
    }
    for arc in profile.data.arcs.iter().filter(|arc| arc.caller.is_none()) {
        let node = &mut graph.nodes[profile.locations[arc.callee].function.index()];
        node.calls = node.calls.saturating_add(arc.calls);
    }
}

fn add_cycle_times(graph: &mut Graph) {
    for (cycle, members) in (graph.symbol_count()..).zip(&graph.cycles) {
        let members = || members.iter().map(|&member| &graph.nodes[member]);
        let arcs = members().flat_map(|member| graph.list_newest_first(&member.outgoing));
        let leaving = arcs.filter(|arc| !arc.is_recursive);
        let children = leaving.fold(0.0, |sum, arc| sum + arc.time.total());
        let self_time = members().map(|member| member.graph_time.self_time).sum();
        graph.nodes[cycle].graph_time = Time { self_time, children };
    }
}
