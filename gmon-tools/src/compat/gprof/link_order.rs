//! `-r` and `-R`: an order for the linker that puts callers beside their most frequently called
//! callees.

use super::graph::{Edge, Graph};
use super::nm::ObjectMap;
use super::table::Symbol;
use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

/// The most shared functions, the chains of the hot arcs, those of the cold arcs, the other
/// functions that were called, and last the ones that never were.
pub fn order_functions<'a>(graph: &Graph, symbols: &'a [Symbol]) -> Vec<&'a str> {
    let (called, uncalled): (Vec<_>, Vec<_>) =
        (0..symbols.len()).partition(|&symbol| graph.nodes[symbol].calls != 0);
    let mut arcs: Vec<&Edge> = graph.arcs.iter().filter(|arc| arc.caller != arc.callee).collect();
    arcs.sort_by_key(|arc| Reverse(arc.count));

    let mut order = Order::new(symbols.len());
    uncalled.iter().for_each(|&symbol| order.is_placed[symbol] = true);
    let shared = select_most_shared(&called, &arcs, symbols.len());
    order.place_shared(graph, &shared);

    let shared = BTreeSet::from_iter(shared);
    let is_free = |arc: &Edge| !shared.contains(&arc.caller) && !shared.contains(&arc.callee);
    let cold = order.build_chains(&arcs, count_within(&arcs, 0.99), is_free);
    order.place_chains(&arcs);
    order.build_chains(&cold, cold.len(), |_| true);
    order.place_chains(&cold);
    order.place_callers(&cold);

    let rest = called.into_iter().filter(|&symbol| !order.is_placed[symbol]);
    let all = order.placed.iter().copied().chain(rest).chain(uncalled);
    all.map(|symbol| symbols[symbol].name.as_str()).collect()
}

/// The chains of the hot arcs, the other linked object files, then the rest of the map.
pub fn order_files<'a>(graph: &Graph, symbols: &'a [Symbol], map: &'a ObjectMap) -> Vec<&'a str> {
    let arcs: Vec<&Edge> = graph.arcs.iter().filter(|arc| arc.caller != arc.callee).collect();
    let is_file = |symbol: usize| symbols[symbol].is_object_file;
    let mut order = Order::new(symbols.len());
    order.build_chains(&arcs, count_within(&arcs, 0.99), |arc| {
        is_file(arc.caller) && is_file(arc.callee)
    });
    order.place_chains(&arcs);

    let rest = (0..symbols.len()).filter(|&symbol| is_file(symbol) && !order.is_placed[symbol]);
    let linked = order.placed.iter().copied().chain(rest);
    let mut names: Vec<&str> = linked.map(|symbol| symbols[symbol].name.as_str()).collect();
    let mut absent: BTreeSet<&str> = map.0.iter().map(|entry| entry.file.as_str()).collect();
    for name in &names {
        absent.remove(name);
    }
    names.extend(absent);
    names
}

/// How many of the first arcs make up at most this fraction of all calls.
fn count_within(arcs: &[&Edge], fraction: f64) -> usize {
    let total: f64 = arcs.iter().map(|arc| arc.count as f64).sum();
    let mut sum = 0.0;
    let exceeds_fraction = |arc: &&Edge| {
        sum += arc.count as f64;
        sum / total > fraction
    };
    arcs.iter().position(exceeds_fraction).unwrap_or(arcs.len())
}

/// Up to one function in 80, by the number of hot arcs into them. These join no caller's chain.
fn select_most_shared(called: &[usize], arcs: &[&Edge], symbols: usize) -> Vec<usize> {
    let mut callers = vec![0; symbols];
    arcs[..count_within(arcs, 0.90)].iter().for_each(|arc| callers[arc.callee] += 1);
    let mut ranked = called.to_vec();
    ranked.sort_by_key(|&symbol| Reverse(callers[symbol]));
    ranked.into_iter().take(called.len() / 80).take_while(|&symbol| callers[symbol] != 5).collect()
}

struct Order {
    placed: Vec<usize>,
    is_placed: Vec<bool>,
    /// Each chain's members, and the position of its first, which falls as the chain grows.
    chains: Vec<(VecDeque<usize>, isize)>,
    /// Each symbol's chain and position.
    links: Vec<Option<(usize, isize)>>,
}

impl Order {
    fn new(symbols: usize) -> Self {
        let (is_placed, links) = (vec![false; symbols], vec![None; symbols]);
        Self { placed: Vec::new(), is_placed, chains: Vec::new(), links }
    }

    fn index(&mut self, symbol: usize) {
        self.is_placed[symbol] = true;
        self.placed.push(symbol);
    }

    fn is_open(&self, arc: &Edge) -> bool {
        !self.is_placed[arc.caller] && !self.is_placed[arc.callee]
    }

    fn place_shared(&mut self, graph: &Graph, shared: &[usize]) {
        shared.iter().for_each(|&symbol| self.is_placed[symbol] = true);
        let mut among_shared = Vec::new();
        for node in shared.iter().map(|&symbol| &graph.nodes[symbol]) {
            for arc in graph
                .list_newest_first(&node.outgoing)
                .chain(graph.list_newest_first(&node.incoming))
            {
                let ends = [arc.caller, arc.callee];
                if arc.caller != arc.callee && ends.iter().all(|&end| self.is_placed[end]) {
                    ends.iter().for_each(|&end| self.is_placed[end] = false);
                    among_shared.push(arc);
                }
            }
        }
        // GNU gprof never lists the last of them.
        let listed = &shared[..shared.len().saturating_sub(1)];
        self.placed.extend(listed.iter().filter(|&&symbol| self.is_placed[symbol]));
        among_shared.sort_by_key(|arc| Reverse(arc.count));
        self.place_callers(&among_shared);
    }

    /// Joins the ends of the first `hot` arcs that are free. Returns the free arcs left over.
    fn build_chains<'a>(
        &mut self,
        arcs: &[&'a Edge],
        hot: usize,
        is_free: impl Fn(&Edge) -> bool,
    ) -> Vec<&'a Edge> {
        let free = arcs.iter().enumerate().filter(|(_, arc)| is_free(arc));
        let remaining =
            free.filter(|&(rank, arc)| !(rank < hot && self.is_open(arc) && self.join(arc)));
        remaining.map(|(_, &arc)| arc).collect()
    }

    /// An unchained function goes to the nearer end of its partner's chain. Two chains never join.
    fn join(&mut self, arc: &Edge) -> bool {
        let (unchained, (chain, position)) = match (self.links[arc.caller], self.links[arc.callee])
        {
            (Some(_), Some(_)) => return false,
            (Some(link), None) => (arc.callee, link),
            (None, Some(link)) => (arc.caller, link),
            (None, None) => {
                self.links[arc.callee] = Some((self.chains.len(), 0));
                self.chains.push((VecDeque::from([arc.callee]), 0));
                return self.join(arc);
            }
        };
        let (members, first) = &mut self.chains[chain];
        let last = *first + members.len() as isize - 1;
        let (before, after) = (position - *first, last - position);
        if before < after || (before == after && unchained == arc.caller) {
            *first -= 1;
            members.push_front(unchained);
            self.links[unchained] = Some((chain, *first));
        } else {
            members.push_back(unchained);
            self.links[unchained] = Some((chain, last + 1));
        }
        true
    }

    fn place_chains(&mut self, arcs: &[&Edge]) {
        for arc in arcs {
            if let Some((chain, _)) = self.links[arc.caller].filter(|_| self.is_open(arc)) {
                self.chains[chain].0.clone().into_iter().for_each(|member| self.index(member));
            }
        }
    }

    fn place_callers(&mut self, arcs: &[&Edge]) {
        for arc in arcs {
            if self.is_open(arc) {
                self.index(arc.caller);
            }
        }
    }
}
