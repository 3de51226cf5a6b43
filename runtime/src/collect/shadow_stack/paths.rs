//! Finds or adds the node for a call: its own path, or past the memory cap its function's.

use super::ShadowStack;
use super::recovery::CallKind;
use crate::collect::Context;
use crate::profile_file::Entry;
use crate::state::hook_context::{HookContext, HookKind};
use crate::state::shadow_frames::ActiveStack;
use callmon_format::records::{Key, Location, path};
use callmon_format::settings::MAX_FRAMES;

/// An entry with its share of the index and the cache.
const BYTES_PER_PATH: i64 = 256;

/// Whether the function at `location` already has two open calls among the innermost frames.
fn is_deeply_recursive(stack: ActiveStack, location: Location) -> bool {
    let innermost = stack.get_top().list_to_root().take(MAX_FRAMES);
    innermost.filter(|frame| frame.node.get().key().location == location).nth(1).is_some()
}

/// A tail callee inherits the return address and the stack pointer of the frame popped last.
fn may_be_tail_call(stack: ActiveStack, hook: &HookContext) -> bool {
    hook.kind == HookKind::Fentry
        && stack.get_top().next.get().is_some_and(|popped| {
            (popped.return_address.get(), popped.sp.get()) == (hook.return_address, hook.sp)
                && popped.hook_return_address.get() != hook.hook_return_address
        })
}

/// The location of a path: the function that the hook reports, or else the hook's call.
pub(super) fn locate_callee(context: &Context<'_>, hook: &HookContext) -> Location {
    let hook_location = context.locate_hook(hook);
    context.locate_function(hook).unwrap_or(hook_location)
}

impl ShadowStack {
    /// The node for a call from the top frame, and its arc if it is a summary node.
    pub(super) fn find_or_add_node(
        &self,
        context: &mut Context<'_>,
        stack: ActiveStack,
        hook: &HookContext,
        location: Location,
        kind: CallKind,
    ) -> (Entry, Option<Entry>) {
        let (parent, lost) = (stack.get_top().node.get(), (self.lost_calls.node, None));
        if parent == lost.0 {
            return lost;
        }
        let has_site = kind != CallKind::Inlined && hook.kind != HookKind::Region;
        let site = if has_site { context.locate_call_site(hook) } else { Location::NONE };
        // A path for each call site would grow exponentially with the depth of a recursion.
        let is_site_omitted =
            is_deeply_recursive(stack, location) && !may_be_tail_call(stack, hook);
        let caller = if is_site_omitted { Location::NONE } else { site };
        let key = Key { parent: parent.key().id, location, caller, ..Key::default() };
        let existing = context.tables.paths.find(&key);
        if !self.is_summarizing.get() {
            if existing.is_some() || context.recording.memory_budget.try_reserve(BYTES_PER_PATH) {
                return context
                    .find_or_add(|tables| &mut tables.paths, &key)
                    .map_or(lost, |node| (node, None));
            }
            self.switch_to_summaries(context, stack);
        }
        let Some(function) = self.find_or_add_summary_node(context, location) else { return lost };
        if let Some(node) = existing.filter(|_| !self.is_summary_node(parent)) {
            node.set(path::SUMMARY, function.address() as u64);
            return (node, None);
        }
        let is_site_in_parent =
            site != Location::NONE && kind == CallKind::Direct && !stack.get_top().is_region();
        let caller = if is_site_in_parent { site } else { parent.key().location };
        let arc = context
            .find_or_add(|tables| &mut tables.arcs, &Key { location, caller, ..Key::default() });
        arc.map_or(lost, |arc| (function, Some(arc)))
    }

    fn find_or_add_summary_node(
        &self,
        context: &mut Context<'_>,
        location: Location,
    ) -> Option<Entry> {
        let parent = context
            .find_or_add_root(|tables| &mut tables.paths, Location::PATHS_NOT_KEPT)?
            .key()
            .id;
        self.summary_root_id.set(parent);
        context.find_or_add(|tables| &mut tables.paths, &Key { parent, location, ..Key::default() })
    }

    fn switch_to_summaries(&self, context: &mut Context<'_>, stack: ActiveStack) {
        let open_nodes = stack.get_top().list_to_root().map(|frame| frame.node.get());
        for node in open_nodes.filter(|node| node.key().id != 0) {
            let function = self.find_or_add_summary_node(context, node.key().location);
            node.set(path::SUMMARY, function.map_or(0, Entry::address) as u64);
        }
        self.start_summarizing(stack);
        context.cache.clear();
    }
}
