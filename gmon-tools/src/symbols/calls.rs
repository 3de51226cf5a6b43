//! Remaps stacks and arcs from raw to symbolized locations, without counting a call twice.
//!
//! gcc splits `f` into `f` and `f.part.0`, and both call the hook. Entering the part from its
//! own head, by call or by tail jump, continues a call. Entering it from a head that was inlined
//! elsewhere is the only sign of that call.

use super::symbolizer::ResolvedAddress;
use crate::model::*;
use rustc_hash::FxHashSet;

pub(super) fn remap_to_symbolized(
    profile: &mut ProfileBuilder,
    resolved: &Table<LocationId, ResolvedAddress>,
) {
    let ProfileBuilder { locations, stacks, data, .. } = profile;
    let get_function =
        |location: LocationId| locations.as_table()[resolved[location].entered].function;
    let is_head_of = |head: LocationId, part: LocationId| {
        resolved[part].is_in_split_part
            && !resolved[head].is_in_split_part
            && get_function(head) == get_function(part)
    };
    // A tail jump keeps the return address, so the head was entered from the same call site.
    let heads = data.arcs.iter().filter(|arc| !resolved[arc.callee].is_in_split_part);
    let split: FxHashSet<_> = resolved
        .entries()
        .filter(|(_, p)| p.is_in_split_part)
        .map(|(id, _)| get_function(id))
        .collect();
    let entered_heads: FxHashSet<_> = heads
        .map(|arc| (arc.caller, get_function(arc.callee)))
        .filter(|(_, f)| split.contains(f))
        .collect();
    let is_continuation = |caller: Option<LocationId>, callee: LocationId| {
        resolved[callee].is_in_split_part
            && (caller.is_some_and(|caller| is_head_of(caller, callee))
                || entered_heads.contains(&(caller, get_function(callee))))
    };

    // Code built with both -pg and -finstrument-functions reports each call twice.

    let by_function: FxHashSet<_> = data
        .arcs
        .iter()
        .map(|arc| arc.callee)
        .filter(|&location| resolved[location].reports_function)
        .map(get_function)
        .collect();
    let is_duplicate_report = |location: LocationId| {
        !resolved[location].reports_function && by_function.contains(&get_function(location))
    };

    let recorded = std::mem::take(&mut data.stacks);
    let get_caller = |node: &StackNode| node.parent.map(|parent| recorded[parent].location);
    let mut remapped: Table<StackId, StackId> = Table::default();
    for node in recorded.iter() {
        let mut parent = node.parent.map(|parent| remapped[parent]);
        if let Some(head) = get_caller(node).filter(|&caller| is_head_of(caller, node.location)) {
            parent =
                resolved[head].frames.iter().fold(parent, |at, _| stacks.as_table()[at?].parent);
        }
        let frames = resolved[node.location].frames.iter();
        let leaf = frames
            .fold(parent, |parent, &location| Some(stacks.intern(StackNode { parent, location })));
        remapped.push(leaf.expect("a resolved address has at least one frame"));
    }
    for cost in &mut data.costs {
        let node = &recorded[cost.stack];
        cost.timing = cost.timing.filter(|_| !is_continuation(get_caller(node), node.location));
    }
    data.remap_stacks(|_, stack| Some(remapped[stack]));

    let innermost = |location: LocationId| resolved[location].frames.last().copied();
    data.arcs
        .retain(|arc| !is_continuation(arc.caller, arc.callee) && !is_duplicate_report(arc.callee));
    for arc in &mut data.arcs {
        let callee = &resolved[arc.callee];
        (arc.caller, arc.callee) =
            (callee.inline_parent.or(arc.caller.and_then(innermost)), callee.entered);
    }
    data.summaries.retain(|sum| !sum.caller.is_some_and(|caller| is_head_of(caller, sum.callee)));
    for sum in &mut data.summaries {
        (sum.caller, sum.callee) = (sum.caller.and_then(innermost), resolved[sum.callee].entered);
    }
}
