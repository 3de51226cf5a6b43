//! Inserts the frames of the functions that left a stack through a tail jump.

use super::chains::{Chains, Weighted, normalize};
use super::flow::SiteFlow;
use super::{Sites, apportion, timing};
use crate::model::*;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A replacement for a recorded stack.
#[derive(Clone, Copy)]
pub struct Replacement {
    pub stack: StackId,
    /// The number of frames inserted directly above the innermost one.
    pub inserted_count: usize,
}

/// A call instruction, and for a timed path the parent node, whose children have their own counts.
type Context = (CodeAddress, Option<Option<StackId>>);

#[derive(Default)]
struct ChainFinder<'a> {
    counts: FxHashMap<Context, Vec<(CodeAddress, u64)>>,
    /// The site of each timed function, under whose existing node its tail calls belong.
    timed_sites: FxHashMap<(Context, CodeAddress), LocationId>,
    targets: FxHashMap<CodeAddress, Option<Target>>,
    chains: FxHashMap<Context, Rc<Chains<'a>>>,
}

impl<'a> ChainFinder<'a> {
    fn add_count(&mut self, context: Context, function: CodeAddress, calls: u64) {
        self.counts.entry(context).or_default().push((function, calls));
    }

    /// The missing frames above `function`. Empty if there are none.
    fn find_frames(
        &mut self,
        sites: &mut Sites<'a>,
        context: Context,
        function: CodeAddress,
    ) -> Weighted<Vec<LocationId>> {
        let code = sites.code;
        let target =
            self.targets.entry(context.0).or_insert_with(|| code.find_call_target(context.0));
        let Some(target) = target else { return Vec::new() };
        let counts = self.counts.get(&context).map_or(&[][..], Vec::as_slice);
        let is_direct =
            target.indirection == Indirection::None && target.functions.contains(&function);
        if is_direct || (*target == Target::POINTER && counts.iter().all(|it| it.0 == function)) {
            return Vec::new();
        }
        let solve = || Rc::new(Chains::new(SiteFlow::solve(code, target.clone(), counts)));
        let chains = self.chains.entry(context).or_insert_with(solve).find_chains(function);
        let mut find_site = |(function, jump)| {
            self.timed_sites
                .get(&(context, function))
                .copied()
                .unwrap_or_else(|| sites.intern(jump))
        };
        (chains.into_iter())
            .map(|(chain, weight)| (chain.into_iter().map(&mut find_site).collect(), weight))
            .collect()
    }
}

/// Returns whether any time was divided between several chains.
pub fn insert_frames(data: &mut Measurements, sites: &mut Sites<'_>) -> bool {
    let mut finder = ChainFinder::default();
    for arc in &data.arcs {
        if let Some(call_site) = sites.get_call_site(arc.caller, arc.callee)
            && let Some(function) = sites.find_counted_function(arc.callee)
        {
            finder.add_count((call_site, None), function, arc.calls);
        }
    }
    let recorded = std::mem::take(&mut data.stacks);
    let mut timed_calls = recorded.map(|_| 0u64);
    for cost in &data.costs {
        let calls = cost.timing.map_or(0, |timing| timing.calls);
        timed_calls[cost.stack] = timed_calls[cost.stack].saturating_add(calls);
    }
    let find_call = |(id, node): (StackId, &StackNode)| {
        let call_site =
            sites.get_call_site(node.parent.map(|it| recorded[it].location), node.location)?;
        if timed_calls[id] == 0
            && !matches!(sites.table[node.location], RawLocation::TimedCall { .. })
        {
            return Some(((call_site, None), sites.find_function(node.location)?));
        }
        let (context, function) =
            ((call_site, Some(node.parent)), sites.find_counted_function(node.location)?);
        finder.add_count(context, function, timed_calls[id].max(1));
        finder.timed_sites.insert((context, function), node.location);
        Some((context, function))
    };
    let calls: Vec<_> = recorded.entries().map(find_call).collect();

    let mut stacks = Interner::with_capacity(recorded.len());
    let mut frames_by_call = FxHashMap::default();
    let mut replacements = Table::<StackId, Weighted<Replacement>>::default();
    let no_frames = vec![(Vec::new(), 1.0)];
    for (node, call) in recorded.iter().zip(calls) {
        let chains = call.map(|(context, function)| {
            &*frames_by_call
                .entry((context, function))
                .or_insert_with(|| finder.find_frames(sites, context, function))
        });
        let chains = chains.filter(|chains| !chains.is_empty()).unwrap_or(&no_frames);
        let parents = match node.parent {
            Some(parent) => {
                replacements[parent].iter().map(|(it, weight)| (Some(it.stack), *weight)).collect()
            }
            None => vec![(None, 1.0)],
        };
        let combinations = parents.iter().flat_map(|&(parent, weight)| {
            chains.iter().map(move |(frames, probability)| ((parent, frames), weight * probability))
        });
        let build_stack = |((parent, frames), weight): ((_, &Vec<LocationId>), _)| {
            let parent = frames.iter().fold(parent, |parent, &site| {
                Some(stacks.intern(StackNode { parent, location: site }))
            });
            let stack = stacks.intern(StackNode { parent, location: node.location });
            (Replacement { stack, inserted_count: frames.len() }, weight)
        };
        let alternatives = normalize(combinations.collect()).into_iter().map(build_stack).collect();
        replacements.push(alternatives);
    }
    data.stacks = stacks.into_table();
    let has_split_time = data.costs.iter().any(|cost| replacements[cost.stack].len() > 1);
    divide_costs(&mut data.costs, &replacements);
    divide_costs(&mut data.overhead, &replacements);
    timing::extend_durations(data, &replacements);
    divide_summaries(data, sites, &mut finder);
    has_split_time
}

fn divide_costs(
    costs: &mut Vec<StackSample>,
    replacements: &Table<StackId, Weighted<Replacement>>,
) {
    const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
    for (index, cost) in std::mem::take(costs).into_iter().enumerate() {
        let alternatives = &replacements[cost.stack];
        if let [(only, _)] = alternatives[..] {
            costs.push(StackSample { stack: only.stack, ..cost });
            continue;
        }
        // Sample and call counts stay integers. Varying the rounding keeps single samples unbiased.
        let mut weights: Vec<_> = alternatives.iter().map(|it| it.1).collect();
        let unit_count = cost.timing.map_or(cost.samples, |timing| timing.calls);
        let units = apportion(unit_count, &weights, (index as f64 * GOLDEN_RATIO).fract());
        if unit_count > 0 {
            weights = units.iter().map(|&count| count as f64).collect();
        }
        for (index, (replacement, _)) in alternatives.iter().enumerate() {
            let take_part = |total| apportion(total, &weights, 0.5)[index];
            costs.extend((weights[index] > 0.0).then(|| StackSample {
                stack: replacement.stack,
                self_ns: take_part(cost.self_ns),
                samples: take_part(cost.samples),
                timing: cost.timing.map(|timing| Timing { calls: units[index], ..timing }),
                events: cost.events.iter().copied().map(take_part).collect(),
                ..cost.clone()
            }));
        }
    }
}

/// The time under a tail call is added to the total of each function in its chain.
fn divide_summaries<'a>(
    data: &mut Measurements,
    sites: &mut Sites<'a>,
    finder: &mut ChainFinder<'a>,
) {
    for summary in std::mem::take(&mut data.summaries) {
        let call = sites
            .get_call_site(summary.caller, summary.callee)
            .zip(sites.find_counted_function(summary.callee));
        let chains = call
            .map(|(site, function)| finder.find_frames(sites, (site, None), function))
            .unwrap_or_default();
        if chains.is_empty() {
            data.summaries.push(summary);
        }
        let weights: Vec<_> = chains.iter().map(|it| it.1).collect();
        for ((frames, _), total_ns) in chains.iter().zip(apportion(summary.total_ns, &weights, 0.5))
        {
            let mut caller = summary.caller;
            for &callee in frames.iter().chain([&summary.callee]) {
                data.summaries.push(Summary {
                    caller: caller.replace(callee),
                    callee,
                    total_ns,
                    ..summary
                });
            }
        }
    }
}
