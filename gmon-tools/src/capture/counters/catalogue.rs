//! Lists the named events and presets of this machine, and whether each can be counted.

use crate::model::{EventEntry, EventGroup};
use callmon_events::Resolver;
use callmon_events::formulas::FORMULAS;
use callmon_events::kernel::SOFTWARE;
use callmon_events::names::{ARM, CACHE_RESULTS, CACHES, GENERIC, SLOTS};
use callmon_events::sysfs::{Pmu, Role, Sysfs};

/// Returns the hardware PMUs, sorted by name.
pub fn list_pmus(sysfs: Sysfs<'_>) -> Vec<Pmu<'_>> {
    let mut pmus = Vec::new();
    sysfs.for_each_pmu(|pmu| pmus.extend((pmu.role != Role::Software).then_some(pmu)));
    pmus.sort_by_key(|pmu| pmu.name);
    pmus
}

/// The sorted names in a PMU's `events` or `format` directory.
fn list_pmu_directory(pmu: &Pmu<'_>, directory: &str) -> Vec<String> {
    let mut names = Vec::new();
    pmu.for_each_name(directory, |name| names.push(name.to_owned()));
    names.sort();
    names
}

fn list_event_names(sysfs: Sysfs<'_>) -> Vec<(EventGroup, String)> {
    let presets = FORMULAS.iter().map(|formula| formula.preset).filter(|name| !name.is_empty());
    let mut names: Vec<_> = presets.map(|name| (EventGroup::Preset, name.to_owned())).collect();
    names.dedup();
    names.extend(GENERIC.iter().map(|event| {
        let group = if event.pmu == SOFTWARE { EventGroup::Software } else { EventGroup::Hardware };
        (group, event.names[0].to_owned())
    }));
    for cache in CACHES {
        let suffixes = CACHE_RESULTS.as_flattened().iter();
        names.extend(suffixes.map(|suffix| (EventGroup::Hardware, format!("{cache}-{suffix}"))));
    }
    let arm = ARM.iter().map(|(name, _)| *name).chain([SLOTS]);
    names.extend(arm.map(|name| (EventGroup::Arm, name.to_owned())));
    for pmu in list_pmus(sysfs) {
        let group = if pmu.role == Role::Core { EventGroup::Core } else { EventGroup::SystemWide };
        let events = list_pmu_directory(&pmu, "events").into_iter();
        names.extend(events.map(|event| (group, format!("{}/{event}/", pmu.name))));
    }
    names.sort_by_key(|(group, _)| *group as u8);
    names
}

/// Returns the names to suggest for a misspelled event name.
pub fn list_suggestion_candidates(sysfs: Sysfs<'_>) -> Vec<String> {
    let mut candidates: Vec<_> =
        list_event_names(sysfs).into_iter().map(|(_, name)| name).collect();
    candidates.extend(list_pmus(sysfs).iter().flat_map(|pmu| list_pmu_directory(pmu, "events")));
    let mut seen = rustc_hash::FxHashSet::default();
    candidates.retain(|name| seen.insert(name.to_ascii_lowercase()));
    candidates
}

pub fn list_entries(sysfs: Sysfs<'_>) -> Vec<EventEntry> {
    let resolver = Resolver::new(sysfs, false);
    // With one event open, the kernel does not toggle its static keys for each probe.
    let _open_event = callmon_events::kernel::Attributes::from_user_time_period(0).open(None);
    let entry = |(group, name): (EventGroup, String)| {
        let mut events = Vec::new();
        let result = resolver.resolve(&name, |event| events.push(event.name.to_string()));
        EventEntry { group, events: result.map(|()| events).map_err(|error| error.cause), name }
    };
    list_event_names(sysfs).into_iter().map(entry).collect()
}
