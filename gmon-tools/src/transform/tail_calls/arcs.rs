//! Moves counted calls from the original call site to the tail jumps that made them.

use super::flow::{SiteFlow, Source};
use super::{Sites, apportion};
use crate::model::*;

/// A timed arc starts at its caller's hook; this moves it to the call instruction. The caller is
/// unchanged
/// if it is a region, or if the call came through a function without hooks.
pub fn assign_timed_call_sites(data: &mut Measurements, sites: &mut Sites<'_>) {
    for arc in &mut data.arcs {
        if let RawLocation::TimedCall { call_site, .. } = sites.table[arc.callee]
            && let Some(caller) = arc.caller.and_then(|site| sites.find_function(site))
            && sites.code.find_function(call_site) == Some(caller)
        {
            arc.caller = Some(sites.intern(call_site));
        }
    }
}

pub fn reassign_callers(data: &mut Measurements, sites: &mut Sites<'_>) {
    let mut keyed: Vec<_> = (data.arcs.iter().enumerate())
        .filter_map(|(index, arc)| {
            let call_site = sites.get_call_site(arc.caller, arc.callee)?;
            Some(((call_site, arc.thread), sites.find_counted_function(arc.callee)?, index))
        })
        .collect();
    keyed.sort_unstable();
    for same_site in keyed.chunk_by(|a, b| a.0.0 == b.0.0) {
        let Some(target) = sites.code.find_call_target(same_site[0].0.0) else { continue };
        for group in same_site.chunk_by(|a, b| a.0 == b.0) {
            if group[0].1 == group[group.len() - 1].1 && is_sole_callee(&target, group[0].1) {
                continue;
            }
            let counts: Vec<_> =
                group.iter().map(|&(_, callee, index)| (callee, data.arcs[index].calls)).collect();
            let flow = SiteFlow::solve(sites.code, target.clone(), &counts);
            for same_callee in group.chunk_by(|a, b| a.1 == b.1) {
                let inflows = &flow.nodes[flow.node_indexes[&same_callee[0].1]].inflows;
                let mut remaining: Vec<_> = inflows.iter().map(|inflow| inflow.calls).collect();
                for &(_, _, index) in same_callee {
                    let arc = data.arcs[index];
                    let weights: Vec<_> = remaining.iter().map(|&calls| calls as f64).collect();
                    let parts = apportion(arc.calls, &weights, 0.5);
                    for ((inflow, calls), remaining) in
                        inflows.iter().zip(parts).zip(&mut remaining)
                    {
                        *remaining = remaining.saturating_sub(calls);
                        let caller = match inflow.source {
                            Source::Call => arc.caller,
                            Source::Jump { site, .. } => Some(sites.intern(site)),
                        };
                        let ambiguous_calls = if inflow.is_ambiguous { calls } else { 0 };
                        data.arcs[index].calls -= calls;
                        data.arcs.push(CallArc { caller, calls, ambiguous_calls, ..arc });
                    }
                }
            }
        }
    }
    data.arcs.retain(|arc| arc.calls > 0);
}

/// Whether the call explains `callee` when no other function was counted at its site.
fn is_sole_callee(target: &Target, callee: CodeAddress) -> bool {
    *target == Target::POINTER || target.functions.contains(&callee)
}
