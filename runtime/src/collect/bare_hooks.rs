//! Finds the return address for `__cyg_profile_func_enter_bare`, which has no arguments.

use super::Context;
use super::unwind::{Registers, STACK_POINTER, get_frame_register};
use crate::modules::LoaderLock;
use crate::state::cache_keys::{ReturnSlot, ReturnSlotKey};
use crate::state::hook_context::HookContext;
use crate::state::tls::HookTls;
use callmon_sys::arch;

/// Returns `None` on a cache miss.
#[inline(always)]
pub fn find_cached_return_address(hook: &HookContext) -> Option<usize> {
    let slot = HookTls::get().cache.find(&ReturnSlotKey(hook.hook_return_address))?;
    let registers = Registers::from_hook(hook);
    let base = if slot.is_relative_to_fp {
        registers.values[get_frame_register(&registers)]
    } else {
        hook.sp
    };
    // SAFETY: the function's own unwind rule says that its return address is there.
    Some(arch::get_code_address(unsafe {
        *(base.wrapping_add(slot.offset as usize) as *const usize)
    }))
}

/// Returns `None` if the function has no unwind table.
pub fn find_return_address(context: &mut Context<'_>, hook: &HookContext) -> Option<usize> {
    let registers = Registers::from_hook(hook);
    let frame = context.walk_stack(registers, LoaderLock::Allowed).next()?;
    let module = context.recording.modules.find(context.blocked, frame.pc, LoaderLock::Allowed);
    let slot = module.and_then(|module| context.rules.find(&module, &registers)).and_then(|rule| {
        let is_relative_to_fp = usize::from(rule.base) == get_frame_register(&registers);
        let offset = u32::try_from(rule.frame_size.checked_add(rule.saved_at[0])?).ok()?;
        (is_relative_to_fp || usize::from(rule.base) == STACK_POINTER)
            .then_some(ReturnSlot { is_relative_to_fp, offset })
    });
    slot.inspect(|&slot| {
        context.cache.insert(context.blocked, &ReturnSlotKey(hook.hook_return_address), slot)
    });
    Some(frame.return_address)
}
