//! Redefines the unit of aggregation, so that any report can group by something other than
//! function.

use crate::model::*;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Assigns each site to the unit that `get_unit` returns: a line, a file, a module or a class.
pub fn group_by_unit(profile: &mut Profile, get_unit: impl Fn(&Profile, &Location) -> Function) {
    let mut units = Interner::default();
    let sites = profile
        .locations
        .map(|site| Location { function: units.intern(get_unit(profile, site)), ..site.clone() });
    drop_inner_summaries(profile, &sites);
    (profile.locations, profile.functions) = (sites, units.into_table());
}

/// The time of a call within one unit is included in that of the call that entered the unit.
fn drop_inner_summaries(profile: &mut Profile, units: &Table<LocationId, Location>) {
    let unit = |site: LocationId| units[site].function;
    let function = |site: LocationId| profile.locations[site].function;
    profile.data.summaries.retain(|summary| {
        !summary.caller.is_some_and(|caller| {
            unit(caller) == unit(summary.callee) && function(caller) != function(summary.callee)
        })
    });
    let mut entries = FxHashMap::default();
    let mut callees = profile.data.summaries.iter().map(|summary| summary.callee);
    if callees.any(|site| *entries.entry(unit(site)).or_insert(function(site)) != function(site)) {
        let diagnostic = Diagnostic::GroupTotalIsUpperBound;
        profile.metadata.diagnostics.insert(diagnostic);
    }
}

/// Creates a copy of the functions for each group of threads. With `add_roots`, each group's stacks
/// start at a synthetic frame with the group's name.
pub fn split_by_thread_group(
    profile: Profile,
    add_roots: bool,
    get_group_name: impl Fn(&Thread, &Process) -> String,
) -> Profile {
    let Profile { metadata: info, modules, functions, locations: sites, mut data } = profile;
    let mut names: Interner<ThreadId, Arc<str>> = Interner::default();
    let groups = data
        .threads
        .map(|thread| names.intern(get_group_name(thread, &data.processes[thread.process]).into()));
    let mut split = ProfileBuilder { metadata: info, ..ProfileBuilder::default() };
    let mut copies = FxHashMap::default();
    let mut copy_site = |split: &mut ProfileBuilder, group: ThreadId, site: LocationId| {
        *copies.entry((group, site)).or_insert_with(|| {
            let group = Some(names.as_table()[group].clone());
            let function = split
                .functions
                .intern(Function { group, ..functions[sites[site].function].clone() });
            split.locations.intern(Location { function, ..sites[site].clone() })
        })
    };
    let roots = names.as_table().map(|name| {
        add_roots.then(|| {
            let site =
                split.intern_function_location(Function::from_name(name, FunctionKind::Group));
            split.stacks.intern(StackNode { parent: None, location: site })
        })
    });

    let mut new_stacks: FxHashMap<(ThreadId, StackId), StackId> = FxHashMap::default();
    let costs =
        data.costs.iter().chain(&data.overhead).map(|cost| (groups[cost.thread], cost.stack));
    for (group, leaf) in
        costs.chain(data.trace.iter().map(|call| (groups[call.thread], call.stack)))
    {
        let path = std::iter::successors(Some(leaf), |&stack| data.stacks[stack].parent);
        let missing: Vec<_> =
            path.take_while(|&stack| !new_stacks.contains_key(&(group, stack))).collect();
        for stack in missing.into_iter().rev() {
            let node = data.stacks[stack];
            let parent = node.parent.map(|parent| new_stacks[&(group, parent)]).or(roots[group]);
            let site = copy_site(&mut split, group, node.location);
            new_stacks
                .insert((group, stack), split.stacks.intern(StackNode { parent, location: site }));
        }
    }
    data.remap_stacks(|thread, stack| Some(new_stacks[&(groups[thread], stack)]));
    data.remap_calls(|thread, site| Some(copy_site(&mut split, groups[thread], site)));
    Profile { modules, ..ProfileBuilder { data, ..split }.finish() }
}
