//! Distributes the counts of one call site over the call instruction and the tail jumps.
//!
//! Each entry into a function comes from the call or from one jump, and a function jumps at most
//! once for each entry. Those constraints are applied first; the undetermined remainder is estimated.

use super::apportion;
use crate::model::*;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Limits the search through functions without hooks.
const MAX_UNCOUNTED_FUNCTIONS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Call,
    Jump { node: usize, site: CodeAddress },
}

#[derive(Clone, Copy, Debug)]
pub struct Inflow {
    pub source: Source,
    pub calls: u64,
    pub is_ambiguous: bool,
}

pub struct Node {
    pub function: CodeAddress,
    /// `None` for a function without a hook.
    pub count: Option<u64>,
    pub inflows: Vec<Inflow>,
    exits: Rc<FunctionExits>,
    /// Entries that have no source yet.
    demand: u64,
    /// Entries that have not left through a jump yet.
    capacity: u64,
}

pub struct SiteFlow<'a> {
    code: &'a dyn ControlFlow,
    target: Target,
    pub nodes: Vec<Node>,
    pub node_indexes: FxHashMap<CodeAddress, usize>,
    /// By destination, with one jump for each source function.
    direct_jumps: FxHashMap<CodeAddress, Vec<Source>>,
    indirect_jumps: Vec<(Source, Indirection)>,
}

impl<'a> SiteFlow<'a> {
    /// `counts` has the entries into each function with the return address of the call of `target`.
    pub fn solve(code: &'a dyn ControlFlow, target: Target, counts: &[(CodeAddress, u64)]) -> Self {
        let (nodes, node_indexes, direct_jumps, indirect_jumps) = Default::default();
        let mut flow = Self { code, target, nodes, node_indexes, direct_jumps, indirect_jumps };
        for &(function, count) in counts {
            flow.add_node(function, Some(count));
        }
        let counted_nodes = 0..flow.nodes.len();
        flow.add_uncounted_nodes();
        flow.index_jumps();
        let sources: Vec<_> =
            counted_nodes.map(|node| flow.list_sources(flow.nodes[node].function)).collect();
        flow.assign_unconditional_jumps();
        while flow.assign_sole_sources(&sources) {}
        flow.assign_forwarded_calls();
        flow.estimate_remainder(&sources);
        for node in sources.len()..flow.nodes.len() {
            flow.nodes[node].inflows = flow.estimate_uncounted_inflows(flow.nodes[node].function);
        }
        flow
    }

    fn add_node(&mut self, function: CodeAddress, count: Option<u64>) {
        let index = *self.node_indexes.entry(function).or_insert(self.nodes.len());
        if index == self.nodes.len() {
            let exits = self.code.find_exits(function);
            self.nodes.push(Node {
                function,
                count: None,
                inflows: Vec::new(),
                exits,
                demand: 0,
                capacity: 0,
            });
        }
        let node = &mut self.nodes[index];
        node.count = count.map(|count| count.saturating_add(node.demand));
        (node.demand, node.capacity) = (node.count.unwrap_or(0), node.count.unwrap_or(u64::MAX));
    }

    fn add_uncounted_nodes(&mut self) {
        let node_limit = self.nodes.len() + MAX_UNCOUNTED_FUNCTIONS;
        // Without any count at the site, hooks do not show which functions ran.
        let has_counts = !self.nodes.is_empty();
        let is_target_counted =
            self.target.functions.iter().any(|it| self.node_indexes.contains_key(it));
        let (mut pending, mut visited_count) = (self.target.functions.clone(), 0);
        let mut accepts_hooks = !is_target_counted && self.target.indirection == Indirection::None;
        loop {
            for function in pending {
                if self.nodes.len() < node_limit
                    && !self.node_indexes.contains_key(&function)
                    && (accepts_hooks || !self.code.find_exits(function).has_hook)
                {
                    self.add_node(function, None);
                }
            }
            if visited_count == self.nodes.len() {
                break;
            }
            let jumps = self.nodes[visited_count..].iter().flat_map(|node| &node.exits.tail_jumps);
            pending = jumps.flat_map(|jump| &jump.target.functions).copied().collect();
            (visited_count, accepts_hooks) = (self.nodes.len(), !has_counts);
        }
    }

    fn index_jumps(&mut self) {
        for (index, node) in self.nodes.iter().enumerate() {
            let is_from_node =
                |source: &Source| matches!(source, Source::Jump { node, .. } if *node == index);
            for TailJump { site, target } in &node.exits.tail_jumps {
                let source = Source::Jump { node: index, site: *site };
                for &function in &target.functions {
                    let sources = self.direct_jumps.entry(function).or_default();
                    if !sources.last().is_some_and(is_from_node) {
                        sources.push(source);
                    }
                }
                let is_repeated = (self.indirect_jumps.last())
                    .is_some_and(|(last, kind)| is_from_node(last) && *kind == target.indirection);
                if target.indirection != Indirection::None && !is_repeated {
                    self.indirect_jumps.push((source, target.indirection));
                }
            }
        }
    }

    fn can_reach(&self, indirection: Indirection, function: CodeAddress) -> bool {
        match indirection {
            Indirection::None => false,
            Indirection::Ifunc(module) => {
                module == function.0 && self.code.is_address_taken(function)
            }
            Indirection::Pointer => self.code.is_address_taken(function),
        }
    }

    fn list_indirect_jumps(&self, function: CodeAddress) -> impl Iterator<Item = Source> {
        let jumps = self.indirect_jumps.iter();
        jumps.filter(move |jump| self.can_reach(jump.1, function)).map(|jump| jump.0)
    }

    /// The possible sources of `function`: direct jumps, then the call, then indirect jumps.
    fn list_sources(&self, function: CodeAddress) -> Vec<Source> {
        let mut sources = self.direct_jumps.get(&function).cloned().unwrap_or_default();
        let is_target = self.target.functions.contains(&function);
        let is_indirect = self.target.indirection != Indirection::None;
        // Thunks make a function reachable without a pointer to it.
        if is_target
            || (is_indirect && sources.is_empty())
            || self.can_reach(self.target.indirection, function)
        {
            sources.push(Source::Call);
        }
        // Indirect jumps can reach almost any function, so a direct source has priority.
        if sources.is_empty() {
            sources.extend(self.list_indirect_jumps(function));
        }
        sources
    }

    fn get_capacity(&self, source: Source) -> u64 {
        match source {
            Source::Call => u64::MAX,
            Source::Jump { node, .. } => self.nodes[node].capacity,
        }
    }

    fn assign(&mut self, source: Source, destination: usize, calls: u64, is_ambiguous: bool) {
        if calls == 0 {
            return;
        }
        if let Source::Jump { node, .. } = source {
            self.nodes[node].capacity = self.nodes[node].capacity.saturating_sub(calls);
        }
        self.nodes[destination].demand -= calls;
        self.nodes[destination].inflows.push(Inflow { source, calls, is_ambiguous });
    }

    fn is_forwarder(&self, node: usize) -> bool {
        self.nodes[node].count.is_some() && !self.nodes[node].exits.has_return
    }

    /// The demand that jumps can satisfy: the call itself ran at least once.
    fn get_jump_demand(&self, node: usize) -> u64 {
        let Node { demand, function, .. } = &self.nodes[node];
        let is_only_target = self.target.indirection == Indirection::None
            && self.target.functions.contains(function);
        demand.saturating_sub(is_only_target.into())
    }

    /// A function without a return instruction, whose jumps have one destination, always goes there.
    fn assign_unconditional_jumps(&mut self) {
        for node in 0..self.nodes.len() {
            let exits = self.nodes[node].exits.clone();
            let Some(first) = exits.tail_jumps.first() else { continue };
            let counted_destination = (first.target.functions.iter())
                .filter_map(|function| self.node_indexes.get(function).copied())
                .find(|&index| self.nodes[index].count.is_some());
            if let Some(destination) = counted_destination
                && self.is_forwarder(node)
                && exits.tail_jumps.iter().all(|jump| jump.target == first.target)
            {
                let calls = self.nodes[node].capacity.min(self.get_jump_demand(destination));
                self.assign(Source::Jump { node, site: first.site }, destination, calls, false);
            }
        }
    }

    /// Returns whether any function had exactly one source left.
    fn assign_sole_sources(&mut self, sources: &[Vec<Source>]) -> bool {
        let mut has_assigned = false;
        for (node, sources) in sources.iter().enumerate() {
            let mut available = sources.iter().filter(|&&source| self.get_capacity(source) > 0);
            if let (Some(&source), None) = (available.next(), available.next()) {
                let calls = self.nodes[node].demand.min(self.get_capacity(source));
                self.assign(source, node, calls, false);
                has_assigned |= calls > 0;
            }
        }
        has_assigned
    }

    /// At an indirect call, any function can be the target of the call or of an indirect jump.
    /// They are moved to a function that always jumps if the counts match exactly.
    fn assign_forwarded_calls(&mut self) {
        if self.target.indirection == Indirection::None {
            return;
        }
        for (source, indirection) in self.indirect_jumps.clone() {
            let Source::Jump { node: forwarder, .. } = source else { continue };
            let capacity = self.nodes[forwarder].capacity;
            if !self.is_forwarder(forwarder) || capacity == 0 {
                continue;
            }
            let candidates: Vec<_> = (self.nodes.iter().enumerate())
                .filter(|&(index, node)| {
                    index != forwarder && !self.target.functions.contains(&node.function)
                })
                .filter_map(|(index, node)| match node.inflows[..] {
                    [Inflow { source: Source::Call, calls, .. }]
                        if self.can_reach(indirection, node.function) =>
                    {
                        Some((index, calls))
                    }
                    _ => None,
                })
                .collect();
            let total = candidates.iter().fold(0u64, |sum, it| sum.saturating_add(it.1));
            let equal: Vec<_> = candidates.iter().copied().filter(|it| it.1 == capacity).collect();
            let is_only_jump = self.indirect_jumps.len() == 1;
            match (total == capacity, equal.len()) {
                (true, _) => self.redirect_calls(&candidates, source, !is_only_jump),
                (false, 1) => self.redirect_calls(&equal, source, true),
                // At most `capacity` of the calls came through the forwarder.
                _ => {
                    let weights: Vec<_> = candidates.iter().map(|it| it.1 as f64).collect();
                    let parts = apportion(capacity.min(total), &weights, 0.5);
                    for (&(index, calls), part) in candidates.iter().zip(parts) {
                        let certain = Inflow {
                            source: Source::Call,
                            calls: calls.saturating_sub(part),
                            is_ambiguous: false,
                        };
                        let uncertain =
                            Inflow { calls: part.min(calls), is_ambiguous: true, ..certain };
                        self.nodes[index].inflows =
                            [certain, uncertain].into_iter().filter(|it| it.calls > 0).collect();
                    }
                }
            }
        }
    }

    fn redirect_calls(
        &mut self,
        destinations: &[(usize, u64)],
        source: Source,
        is_ambiguous: bool,
    ) {
        for &(node, calls) in destinations {
            self.nodes[node].inflows.clear();
            self.nodes[node].demand += calls;
            self.assign(source, node, calls, is_ambiguous);
        }
    }

    /// Jumps receive the remaining entries in proportion to their capacity, and the call the rest.
    fn estimate_remainder(&mut self, sources: &[Vec<Source>]) {
        let mut order: Vec<_> =
            (0..sources.len()).filter(|&node| self.nodes[node].demand > 0).collect();
        order.sort_by_key(|&node| (sources[node].contains(&Source::Call), sources[node].len()));
        for node in order {
            let (counted, others): (Vec<_>, Vec<_>) = sources[node].iter().partition(|source| {
                matches!(source, Source::Jump { node, .. } if self.nodes[*node].count.is_some())
            });
            let (forwarders, conditional) = counted.into_iter().partition(
                |source| matches!(source, Source::Jump { node, .. } if self.is_forwarder(*node)),
            );
            self.assign_proportionally(forwarders, node);
            self.assign_proportionally(conditional, node);
            let call = others.iter().copied().find(|&source| source == Source::Call);
            let fallback = call.or(others.first().copied());
            if fallback.is_none() {
                self.assign_proportionally(
                    self.list_indirect_jumps(self.nodes[node].function).collect(),
                    node,
                );
            }
            // Counts are inconsistent if recording started or stopped inside a chain.
            let source = fallback.or(sources[node].first().copied()).unwrap_or(Source::Call);
            let is_ambiguous = sources[node].len() > 1 && call.is_none();
            self.assign(source, node, self.nodes[node].demand, is_ambiguous);
        }
    }

    fn assign_proportionally(&mut self, sources: Vec<Source>, node: usize) {
        let capacities = sources.iter().map(|&source| self.get_capacity(source));
        let calls = capacities.clone().fold(0, u64::saturating_add).min(self.get_jump_demand(node));
        let weights: Vec<_> = capacities.map(|capacity| capacity as f64).collect();
        for (source, part) in sources.into_iter().zip(apportion(calls, &weights, 0.5)) {
            self.assign(source, node, part, true);
        }
    }

    /// For a function without a count, `Inflow::calls` is only a relative weight.
    pub fn estimate_uncounted_inflows(&self, function: CodeAddress) -> Vec<Inflow> {
        let mut sources = self.direct_jumps.get(&function).cloned().unwrap_or_default();
        if self.target.functions.contains(&function) {
            sources = vec![Source::Call];
        } else if sources.is_empty() {
            // An indirect call is a likelier source than an indirect jump, but not than an ifunc.
            let is_direct = self.target.indirection == Indirection::None;
            let jumps = self
                .indirect_jumps
                .iter()
                .filter(|jump| is_direct || jump.1 != Indirection::Pointer);
            let jumps = jumps
                .filter(|jump| jump.1 == Indirection::Pointer || self.can_reach(jump.1, function));
            sources.extend(jumps.map(|jump| jump.0));
        }
        let is_ambiguous = sources.len() > 1;
        let weigh = |source| {
            let calls = Some(self.get_capacity(source)).filter(|&calls| calls < u64::MAX / 2);
            Inflow { source, calls: calls.unwrap_or(1), is_ambiguous }
        };
        sources.into_iter().map(weigh).filter(|inflow| inflow.calls > 0).collect()
    }
}
