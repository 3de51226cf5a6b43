//! Begins and ends a named region, as a pair of hooks.

use crate::control::ThreadTls;
use crate::entry::thread_access::with_thread;
use crate::entry::{dispatch, instances, startup};
use crate::state::hook_context::HookKind;
use crate::state::hook_state::{self, HookMode, HookState};
use crate::state::tls::HookTls;

#[unsafe(link_section = "callmon_hooks")]
pub extern "C" fn begin_region(name: usize, _: usize, return_address: usize, sp: usize, fp: usize) {
    startup::start();
    if hook_state::get_mode() == HookMode::Forwarding {
        return (instances::get_primary().begin_region)(name, 0, return_address, sp, fp);
    }
    HookTls::get().region_depth.update(|depth| depth + 1);
    let name = if name == 0 { c"[unnamed region]".as_ptr() as usize } else { name };
    dispatch::enter_slow_path(name, return_address, return_address, sp, fp, HookKind::Region);
}

#[unsafe(link_section = "callmon_hooks")]
pub extern "C" fn end_region(_: usize, _: usize, return_address: usize, sp: usize, fp: usize) {
    let (depth, state) = (&HookTls::get().region_depth, HookState::load());
    if state.get_mode() == HookMode::Forwarding {
        return (instances::get_primary().end_region)(0, 0, return_address, sp, fp);
    }
    let Some(index) = depth.get().checked_sub(1) else { return };
    let get_thread = || ThreadTls::get().state.get();
    if state.is_timed() {
        dispatch::exit_slow_path(0, return_address, return_address, sp, fp, HookKind::Region);
    } else if state.get_mode() == HookMode::Idle
        && get_thread().is_some_and(|it| it.shadow_stack.is_active())
    {
        with_thread(|thread| {
            thread.state.shadow_stack.close_regions(&mut thread.get_context(), depth.get());
            Some(())
        });
    }
    get_thread().inspect(|thread| thread.regions.close(index));
    depth.set(index);
}
