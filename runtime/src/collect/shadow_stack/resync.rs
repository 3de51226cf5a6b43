//! The timed hooks' slow paths, which first make the shadow stack agree with the real one.

use super::ShadowStack;
use super::paths::locate_callee;
use super::recovery::{CallKind, CommonFrame, MissingFrames, Search};
use crate::collect::Context;
use crate::collect::unwind::Registers;
use crate::modules::LoaderLock;
use crate::profile_file::Entry;
use crate::state::cache_keys::SummaryArcKey;
use crate::state::hook_context::{HookContext, HookKind};
use crate::state::shadow_frames::{ActiveStack, Frame, get_exit_key};
use crate::state::tls::HookTls;
use callmon_format::records::{Location, path};

/// One slow path, during which the clock stands at the thread's last reading.
struct SlowPath<'a, 'c> {
    shadow: &'a ShadowStack,
    context: &'a mut Context<'c>,
    stack: ActiveStack,
    raw: u64,
    now: u64,
}

impl ShadowStack {
    fn begin_slow_path<'a, 'c>(&'a self, context: &'a mut Context<'c>) -> Option<SlowPath<'a, 'c>> {
        let stack = self.get_active()?;
        let raw = stack.record.clock.get();
        Some(SlowPath { shadow: self, context, stack, raw, now: stack.subtract_overhead(raw, 0) })
    }

    /// Returns the call's node.
    pub fn enter(&self, context: &mut Context<'_>, hook: &HookContext) -> Option<Entry> {
        self.begin_slow_path(context)?.enter(hook)
    }

    /// With `HookKind::Mcount`, it only makes the stack agree with the real one.
    pub fn exit(&self, context: &mut Context<'_>, hook: &HookContext) {
        if let Some(mut path) = self.begin_slow_path(context) {
            path.exit(hook);
        }
    }

    pub fn close_all_calls(&self, context: &mut Context<'_>) {
        if let Some(mut path) = self.begin_slow_path(context) {
            let root = path.stack.get_top().list_to_root().last();
            path.pop_above(root, true);
        }
    }

    /// Closes the regions of `depth` and deeper, at the thread's last reading.
    pub fn close_regions(&self, context: &mut Context<'_>, depth: usize) {
        if let Some(mut path) = self.begin_slow_path(context) {
            path.close_regions(depth);
        }
    }

    /// Pushes the thread's open regions, after a switch between cooperative threads.
    pub fn reopen_regions(&self, context: &mut Context<'_>) {
        let regions = context.regions;
        let Some(mut path) = self.begin_slow_path(context) else { return };
        for (depth, location, _) in regions.list() {
            let kind = HookKind::Region;
            let hook = HookContext {
                function: 0,
                return_address: 0,
                hook_return_address: depth,
                sp: 0,
                fp: 0,
                kind,
            };
            path.reopen(&hook, location);
        }
    }
}

impl SlowPath<'_, '_> {
    fn pop_above(&mut self, frame: Option<&'static Frame>, is_whole_call: bool) {
        while self.stack.get_top().previous.is_some() && Some(self.stack.get_top()) != frame {
            self.shadow.trace.reserve(self.context, self.stack);
            self.shadow.pop(self.stack, self.raw, self.now, is_whole_call);
        }
    }

    fn resync(&mut self, hook: &HookContext, is_entry: bool) -> CommonFrame {
        // A hook that a signal interrupted can have restored a frame of the previous session.
        let node = self.stack.get_top().node.get();
        if node.key().id != 0 && !self.context.tables.paths.contains(node) {
            self.stack.tls.top.set(self.shadow.root.get());
        }
        let (top, functions, max_sp) =
            (self.stack.get_top(), self.context.recording.functions, self.context.get_max_sp());
        let mut missing = MissingFrames::new();
        let real_frames = self.context.walk_stack(Registers::from_hook(hook), LoaderLock::Allowed);
        let common = Search { top, hook, is_entry, functions, max_sp }
            .find_common_frame(real_frames, &mut missing);
        let outermost_closed = top.list_to_root().take_while(|&frame| frame != common.frame).last();
        if let Some(frame) = outermost_closed
            && !is_entry
            && (frame.exit_key.get(), frame.return_address.get())
                == (hook.function, hook.return_address)
        {
            record_exit_offset(frame, hook);
        }
        // The calls on another fiber's stack may continue later.
        let is_same_stack =
            common.stack_base.is_none_or(|base| self.shadow.stack_base.replace(base) == base);
        self.pop_above(Some(common.frame), is_same_stack);
        for hook in missing.iter().rev() {
            self.reopen(hook, locate_callee(self.context, hook));
        }
        common
    }

    /// Pushes a frame without counting a call.
    fn reopen(&mut self, hook: &HookContext, location: Location) -> Option<()> {
        let (node, arc) = self.shadow.find_or_add_node(
            self.context,
            self.stack,
            hook,
            location,
            CallKind::Indirect,
        );
        let frame = self.get_next_frame(false)?;
        self.stack.prepare(frame, node, hook);
        if !frame.is_region() {
            frame.exit_key.update(|key| !key);
            frame.hook_return_address.set(0);
        }
        self.shadow.push(self.stack, frame, arc, self.raw, self.now);
        Some(())
    }

    fn get_next_frame(&self, is_for_handler: bool) -> Option<&'static Frame> {
        let top = self.stack.get_top();
        let link = if is_for_handler { &top.next_for_handler } else { &top.next };
        link.update(|next| {
            next.or_else(|| self.shadow.allocate_frame(self.context.blocked, Some(top)))
        });
        link.get()
    }

    fn enter(&mut self, hook: &HookContext) -> Option<Entry> {
        let CommonFrame { is_in_handler, call_kind, .. } = self.resync(hook, true);
        let (stack, location) = (self.stack, locate_callee(self.context, hook));
        let (node, arc) =
            self.shadow.find_or_add_node(self.context, stack, hook, location, call_kind);
        node.count_call();
        arc.inspect(|arc| arc.count_call());
        let frame = self.get_next_frame(is_in_handler)?;
        let Context { cache, blocked, tables, .. } = &*self.context;
        // `alloca` and fibers can give a path any number of distances.
        if cache.count_keys() > 4 * tables.paths.entries().len() + (1 << 16) {
            cache.clear();
        }
        // A handler's distance from what it interrupted is arbitrary.
        if !is_in_handler {
            let key = stack.build_key(hook);
            cache.insert(blocked, &key, node);
            let arc_key =
                SummaryArcKey { node, parent: key.parent, return_address: hook.return_address };
            arc.inspect(|&arc| cache.insert(blocked, &arc_key, arc));
        }
        stack.prepare(frame, node, hook);
        if hook.kind == HookKind::Region {
            frame.hook_return_address.set(HookTls::get().region_depth.get());
        }
        self.shadow.push(stack, frame, arc, self.raw, self.now);
        Some(node)
    }

    fn exit(&mut self, hook: &HookContext) {
        if hook.kind == HookKind::Region {
            return self.close_regions(HookTls::get().region_depth.get());
        }
        if hook.kind != HookKind::Mcount && self.stack.is_exit_of_top(hook) {
            return self.pop_above(self.stack.get_top().previous, true);
        }
        self.resync(hook, false);
        // Where the hook was jumped to, its function is gone already, and `resync` closed it.
        if hook.kind == HookKind::Mcount || hook.hook_return_address == hook.return_address {
            return;
        }
        let frames = self.stack.get_top().list_to_root();
        let mut group = frames.take_while(|frame| {
            frame.is_region() || frame.return_address.get() == hook.return_address
        });
        if let Some(frame) = group.find(|frame| {
            [frame.exit_key.get(), !frame.exit_key.get()].contains(&get_exit_key(hook))
        }) {
            if !frame.was_reopened() && frame.sp.get() != hook.sp {
                record_exit_offset(frame, hook);
            }
            self.pop_above(frame.previous, true);
        }
    }

    /// Closes the regions of `depth` and deeper, with whatever is open inside them.
    fn close_regions(&mut self, depth: usize) {
        let regions = self.stack.get_top().list_to_root().filter(|frame| frame.is_region());
        if let Some(outermost) =
            regions.take_while(|region| region.hook_return_address.get() >= depth).last()
        {
            self.pop_above(outermost.previous, true);
        }
    }
}

fn record_exit_offset(frame: &Frame, hook: &HookContext) {
    frame.node.get().set(path::EXIT_OFFSET, hook.sp.wrapping_sub(frame.sp.get()) as u64);
}
