//! `--start-at`: passes on only the hooks inside a trigger function.

use super::thread_access::with_thread;
use crate::collect::start_at::{self, Triggers};
use crate::control::{ProcessState, ThreadTls};
use crate::state::cache_keys::TriggerKey;
use crate::state::hook_context::{HookContext, HookKind};
use crate::state::tls::{Activity, HookTls, TriggerFrame};
use core::sync::atomic::Ordering::Relaxed;

/// Returns `None` if every hook is passed on, as those of a calibration are.
#[inline(always)]
fn get_triggers() -> Option<&'static Triggers> {
    let triggers = ProcessState::get()?.get_recording()?.triggers.as_ref();
    triggers.filter(|_| HookTls::get().activity.get() == Activity::Program)
}

#[inline(always)]
pub fn is_entry_recorded(hook: &HookContext) -> bool {
    let Some(triggers) = get_triggers() else { return true };
    let frame = &HookTls::get().trigger_frame;
    if start_at::is_left_before_entry(frame.get(), hook) {
        leave_trigger();
    }
    if frame.get().sp == 0
        && matches!(hook.kind, HookKind::Cyg | HookKind::Fentry)
        && is_trigger(hook)
    {
        frame.set(TriggerFrame { sp: hook.sp, function: hook.function });
        triggers.was_entered.store(true, Relaxed);
    }
    frame.get().sp != 0
}

#[inline(always)]
pub fn filter_exit(hook: &HookContext, record: impl FnOnce()) {
    let frame = get_triggers().map(|_| HookTls::get().trigger_frame.get());
    if frame.is_none_or(|frame| frame.sp != 0) {
        record();
        if frame.is_some_and(|frame| start_at::is_left_by_exit(frame, hook)) {
            leave_trigger();
        }
    }
}

fn leave_trigger() {
    HookTls::get().trigger_frame.set(TriggerFrame { sp: 0, function: 0 });
    if ThreadTls::get().state.get().is_some_and(|thread| thread.shadow_stack.has_open_calls()) {
        with_thread(|thread| {
            thread.update_times();
            thread.state.shadow_stack.close_all_calls(&mut thread.get_context());
            Some(())
        });
    }
}

fn is_trigger(hook: &HookContext) -> bool {
    let key = TriggerKey(hook.get_callee_id());
    let search = || {
        with_thread(|thread| {
            thread.sync_with_session()?;
            let recording = thread.state.recording;
            let is_match =
                recording.triggers.as_ref()?.matches(&recording.modules, thread.blocked, hook);
            thread.state.cache.insert(thread.blocked, &key, is_match);
            Some(is_match)
        })
    };
    HookTls::get().cache.find(&key).or_else(search) == Some(true)
}
