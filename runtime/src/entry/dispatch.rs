//! Where every hook arrives. It chooses a collector by the hook state, and takes that collector's
//! cache misses to a slow path.

use super::thread_access::with_thread;
use super::{instances, startup, timed_dispatch, trigger_dispatch};
use crate::collect::{arcs, bare_hooks};
use crate::control::ThreadTls;
use crate::state::hook_context::{HookContext, HookKind};
use crate::state::hook_state::{self, HookMode, HookState, NEEDS_EXITS};
use crate::state::tls::{Activity, HookTls};

#[inline(always)]
fn enter(hook: HookContext) {
    let state = HookState::load();
    let is_done = match state.get_mode() {
        HookMode::Sampled => arcs::count_cached(state, &hook).is_some(),
        mode => mode == HookMode::Idle,
    };
    if !is_done {
        enter_slow_path(
            hook.function,
            hook.return_address,
            hook.hook_return_address,
            hook.sp,
            hook.fp,
            hook.kind,
        );
    }
}

/// Takes the fields one by one, as the stubs and other instances of the runtime pass them.
#[inline(never)]
#[unsafe(link_section = "callmon_hooks")]
pub extern "C" fn enter_slow_path(
    function: usize,
    return_address: usize,
    hook_return_address: usize,
    sp: usize,
    fp: usize,
    kind: HookKind,
) {
    let (state, hook) = (
        startup::get_started_state(),
        HookContext { function, return_address, hook_return_address, sp, fp, kind },
    );
    let entry = match state.get_mode() {
        HookMode::Unstarted | HookMode::Idle => return,
        HookMode::Forwarding => {
            return (instances::get_primary().enter)(
                function,
                return_address,
                hook_return_address,
                sp,
                fp,
                kind,
            );
        }
        _ if HookTls::get().activity.get() == Activity::SlowPath => return,
        _ if !trigger_dispatch::is_entry_recorded(&hook) => return,
        _ if state.is_timed() => timed_dispatch::enter(state, &hook),
        _ => arcs::count_cached(state, &hook)
            .or_else(|| timed_dispatch::enter_uncached(state, &hook, 0)),
    };
    if kind == HookKind::Region
        && let Some((entry, thread)) = entry.zip(ThreadTls::get().state.get())
    {
        thread.regions.set_innermost(entry.key().location, sp);
    }
}

#[inline(never)]
#[unsafe(link_section = "callmon_hooks")]
pub extern "C" fn exit_slow_path(
    function: usize,
    return_address: usize,
    hook_return_address: usize,
    sp: usize,
    fp: usize,
    kind: HookKind,
) {
    let (state, hook) = (
        HookState::load(),
        HookContext { function, return_address, hook_return_address, sp, fp, kind },
    );
    match state.get_mode() {
        HookMode::Unstarted | HookMode::Idle => {}
        HookMode::Forwarding => (instances::get_primary().exit)(
            function,
            return_address,
            hook_return_address,
            sp,
            fp,
            kind,
        ),
        _ if HookTls::get().activity.get() == Activity::SlowPath => {}
        _ => trigger_dispatch::filter_exit(&hook, || {
            if state.is_timed() {
                timed_dispatch::exit(state, &hook);
            }
        }),
    }
}

/// For the stubs that have saved the program's registers.
#[unsafe(link_section = "callmon_hooks")]
pub extern "C" fn enter_with_saved_registers(
    _: usize,
    return_address: usize,
    hook_return_address: usize,
    sp: usize,
    fp: usize,
    kind: HookKind,
) {
    enter(HookContext { function: 0, return_address, hook_return_address, sp, fp, kind });
}

#[unsafe(link_section = "callmon_hooks")]
pub extern "C" fn enter_cyg(
    function: usize,
    return_address: usize,
    hook_return_address: usize,
    sp: usize,
    fp: usize,
) {
    enter(HookContext {
        function,
        return_address,
        hook_return_address,
        sp,
        fp,
        kind: HookKind::Cyg,
    });
}

#[unsafe(link_section = "callmon_hooks")]
pub extern "C" fn exit_cyg(
    function: usize,
    return_address: usize,
    hook_return_address: usize,
    sp: usize,
    fp: usize,
) {
    if hook_state::get_mode() as u8 & NEEDS_EXITS != 0 {
        exit_slow_path(function, return_address, hook_return_address, sp, fp, HookKind::Cyg);
    }
}

/// This hook has no arguments, so the function's return address is found by its unwind rule.
#[unsafe(link_section = "callmon_hooks")]
pub extern "C" fn enter_bare(_: usize, _: usize, hook_return_address: usize, sp: usize, fp: usize) {
    let hook = HookContext {
        function: 0,
        return_address: 0,
        hook_return_address,
        sp,
        fp,
        kind: HookKind::Mcount,
    };
    let unwind = || {
        with_thread(|thread| {
            thread.sync_with_session()?;
            bare_hooks::find_return_address(&mut thread.get_context(), &hook)
        })
    };
    let return_address = match startup::get_started_state().get_mode() {
        HookMode::Unstarted | HookMode::Idle => return,
        // The primary instance exports this hook too, unless it is hidden in a plugin.
        HookMode::Forwarding => None,
        _ => bare_hooks::find_cached_return_address(&hook).or_else(unwind),
    };
    enter(HookContext { return_address: return_address.unwrap_or(0), ..hook });
}
