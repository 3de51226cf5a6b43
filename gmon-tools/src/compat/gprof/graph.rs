//! gprof's call graph: a node for each symbol, then one for each cycle.
//!
//! Times are in samples. gprof orders entries by comparing floating-point sums exactly, so the
//! order in which arcs are visited, newest first, shows in its listings and is kept here.

use super::cycles::find_components;
use super::symspec::Filter;
use super::table::Symbol;
use crate::formats::gmon::{Block, Unit};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

#[derive(Clone, Default)]
pub struct Node {
    /// Calls from other nodes.
    pub calls: u64,
    /// Calls from itself; for a cycle, calls among its members.
    pub inner_calls: u64,
    pub flat_time: Time,
    /// What the call graph shows: `flat_time`, minus what `-n` and `-N` exclude.
    pub graph_time: Time,
    /// The cycle's node, for its members and itself.
    pub cycle: Option<usize>,
    pub is_visible: bool,
    /// Its index in the call graph, from 1; 0 if there is no call graph.
    pub number: usize,
    /// Indices of arcs, oldest first.
    pub incoming: Vec<u32>,
    pub outgoing: Vec<u32>,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, Default)]
pub struct Time {
    pub self_time: f64,
    pub children: f64,
}

impl Time {
    pub fn total(self) -> f64 {
        self.self_time + self.children
    }
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub caller: usize,
    pub callee: usize,
    pub count: u64,
    pub time: Time,
    /// Whether both ends are one function or in one cycle, once the cycles are found.
    pub is_recursive: bool,
}

/// The rate, unit and bin width of the histogram.
#[derive(Clone)]
pub struct Sampling {
    pub rate: f64,
    pub unit: Unit,
    pub bytes_per_bin: u64,
}

pub struct Graph {
    pub nodes: Vec<Node>,
    pub arcs: Vec<Edge>,
    /// The members of each cycle.
    pub cycles: Vec<Vec<usize>>,
    /// All nodes, in the order of their numbers.
    pub ranking: Vec<usize>,
    pub sampling: Sampling,
    pub flat_total: f64,
    pub graph_total: f64,
    known_arcs: FxHashMap<(u32, u32), u32>,
}

impl Graph {
    pub fn new(symbols: usize, sampling: Sampling) -> Self {
        Self {
            nodes: vec![Node::default(); symbols],
            arcs: Vec::new(),
            cycles: Vec::new(),
            ranking: Vec::new(),
            sampling,
            flat_total: 0.0,
            graph_total: 0.0,
            known_arcs: FxHashMap::default(),
        }
    }

    pub fn add_calls(&mut self, caller: usize, callee: usize, count: u64) -> &mut Edge {
        let node = &mut self.nodes[callee];
        let calls = if caller == callee { &mut node.inner_calls } else { &mut node.calls };
        *calls = calls.saturating_add(count);
        let key = (caller as u32, callee as u32);
        let index = *self.known_arcs.entry(key).or_insert_with(|| {
            let index = self.arcs.len() as u32;
            let (time, is_recursive) = (Time::default(), caller == callee);
            self.arcs.push(Edge { caller, callee, count: 0, time, is_recursive });
            self.nodes[caller].outgoing.push(index);
            self.nodes[callee].incoming.push(index);
            index
        });
        let arc = &mut self.arcs[index as usize];
        arc.count = arc.count.saturating_add(count);
        arc
    }

    pub fn symbol_count(&self) -> usize {
        self.nodes.len() - self.cycles.len()
    }

    pub fn list_newest_first<'a>(&'a self, arcs: &'a [u32]) -> impl Iterator<Item = &'a Edge> {
        arcs.iter().rev().map(|&arc| &self.arcs[arc as usize])
    }

    /// The node's cycle, or the node itself if it is in none.
    pub fn get_representative(&self, node: usize) -> usize {
        self.nodes[node].cycle.unwrap_or(node)
    }

    /// The arcs into a group of symbols from outside it.
    pub fn list_entering_arcs<'a>(&'a self, group: &'a [usize]) -> impl Iterator<Item = &'a Edge> {
        let arcs =
            group.iter().flat_map(|&member| self.list_newest_first(&self.nodes[member].incoming));
        arcs.filter(|arc| !arc.is_recursive)
    }

    /// Adds a node for each cycle. Returns the cycles and the other symbols, callees first.
    pub fn find_cycles(&mut self) -> Vec<Vec<usize>> {
        self.known_arcs = FxHashMap::default();
        let callees =
            |node: usize| self.list_newest_first(&self.nodes[node].outgoing).map(|a| a.callee);
        let groups = find_components(self.nodes.len(), callees);
        let mut cycles: Vec<_> = groups.iter().filter(|group| group.len() > 1).cloned().collect();
        cycles.sort_by_key(|members| members[0]);
        for members in &cycles {
            let cycle = Some(self.nodes.len());
            members.iter().for_each(|&member| self.nodes[member].cycle = cycle);
            self.nodes.push(Node { cycle, ..Node::default() });
        }
        self.cycles = cycles;
        for arc in self.arcs.iter_mut().filter(|arc| arc.caller != arc.callee) {
            let Some(cycle) = self.nodes[arc.callee].cycle else { continue };
            arc.is_recursive = self.nodes[arc.caller].cycle == Some(cycle);
            let node = &mut self.nodes[cycle];
            let calls = if arc.is_recursive { &mut node.inner_calls } else { &mut node.calls };
            *calls = calls.saturating_add(arc.count);
        }
        groups
    }

    /// An entry is shown if the filter keeps it, or if a caller is shown and it is not excluded.
    pub fn mark_visible(&mut self, groups: &[Vec<usize>], filter: &Filter) {
        for group in groups.iter().rev() {
            let inherited =
                self.list_entering_arcs(group).any(|arc| self.nodes[arc.caller].is_visible);
            for &member in group {
                self.nodes[member].is_visible = if inherited {
                    !filter.blocks_inheritance(member)
                } else {
                    filter.includes(member)
                };
            }
            if let Some(cycle) = self.nodes[group[0]].cycle {
                self.nodes[cycle].is_visible = inherited;
            }
        }
    }

    /// Numbers the nodes by total time; then cycles, names without a leading underscore and
    /// frequently called functions come first.
    pub fn rank_nodes(&mut self, symbols: &[Symbol]) {
        let tie_break = |node: usize| {
            let name = &symbols.get(node)?.name;
            Some((name.starts_with('_'), Reverse(self.nodes[node].calls), name))
        };
        let total = |node: usize| self.nodes[node].graph_time.total();
        let mut ranking: Vec<usize> = (0..self.nodes.len()).collect();
        ranking.sort_by(|&a, &b| {
            total(b).total_cmp(&total(a)).then_with(|| tie_break(a).cmp(&tie_break(b)))
        });
        (1..).zip(&ranking).for_each(|(number, &node)| self.nodes[node].number = number);
        self.ranking = ranking;
    }
}
