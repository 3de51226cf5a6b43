//! Counts calls by arc: a callee and its call site.

use super::Context;
use crate::profile_file::Entry;
use crate::state::cache_keys::ArcKey;
use crate::state::hook_context::{HookContext, HookKind};
use crate::state::hook_state::HookState;
use crate::state::tls::HookTls;
use callmon_format::records::Key;

/// Counts a call whose arc is cached. Returns `None` on a miss.
#[inline(always)]
pub fn count_cached(state: HookState, hook: &HookContext) -> Option<Entry> {
    let tls = HookTls::get();
    let entry = (tls.state.get() == state).then(|| tls.cache.find(&ArcKey::from_hook(hook)))??;
    entry.count_call();
    Some(entry)
}

/// Counts any call. Returns `None` if the profile is full, and the call is counted as lost.
pub fn count(context: &mut Context<'_>, hook: &HookContext) -> Option<Entry> {
    let key = Key {
        location: context.locate_hook(hook),
        caller: context.locate_call_site(hook),
        function: context.locate_function(hook).unwrap_or_default(),
        ..Key::default()
    };
    let entry = context.find_or_add(|tables| &mut tables.arcs, &key);
    let lost_calls = &raw const context.recording.profile.process.lost_calls;
    // SAFETY: only its first value is accessed, since it is not cached for a region.
    let counter = entry.or(unsafe { Entry::from_address(lost_calls as usize) })?;
    if entry.is_some() || hook.kind != HookKind::Region {
        context.cache.insert(context.blocked, &ArcKey::from_hook(hook), counter);
    }
    counter.count_call();
    entry
}
