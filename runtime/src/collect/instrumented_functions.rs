//! The instrumented functions that timed mode has seen, by where their code starts. A forked
//! child keeps them, so that it can reopen the frames that it inherited.

use crate::state::hook_context::{HookContext, HookKind};
use callmon_sys::arena;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use once_cell::race::OnceRef;

const SLOT_COUNT: usize = 1 << 15;

struct Slot {
    start: AtomicUsize,
    /// 0 for `__fentry__`.
    function: AtomicUsize,
    hook_return_address: AtomicUsize,
}

#[derive(Default)]
pub struct InstrumentedFunctions(OnceRef<'static, [Slot; SLOT_COUNT]>);

/// Neighbouring functions share pages of the table, so a small program touches few.
fn list_probe_slots(slots: &[Slot], start: usize) -> impl Iterator<Item = &Slot> {
    (0..8).map(move |probe| &slots[(start / 64 + probe * 4099) % SLOT_COUNT])
}

impl InstrumentedFunctions {
    /// If all 8 probe slots are occupied, the function is not inserted and its frames cannot be reopened.
    pub fn insert(&self, start: usize, hook: &HookContext) -> Option<()> {
        let allocate = || {
            let block = arena::allocate(size_of::<Slot>() * SLOT_COUNT)?;
            // SAFETY: the block is zeroed, which is a free slot, and is never freed.
            Some(unsafe { block.cast().as_ref() })
        };
        let slots = self.0.get_or_try_init(|| allocate().ok_or(())).ok()?;
        let slot = list_probe_slots(slots, start).find(|slot| {
            slot.start.compare_exchange(0, start, Relaxed, Relaxed).is_ok()
                || slot.start.load(Relaxed) == start
        })?;
        slot.function.store(hook.function, Relaxed);
        slot.hook_return_address.store(hook.hook_return_address, Release);
        Some(())
    }

    /// The entry hook of the function at `start`, without its position on the stack.
    pub fn find(&self, start: usize) -> Option<HookContext> {
        let slot = list_probe_slots(self.0.get()?, start)
            .find(|slot| start != 0 && slot.start.load(Relaxed) == start)?;
        let (hook_return_address, function) =
            (slot.hook_return_address.load(Acquire), slot.function.load(Relaxed));
        let kind = if function == 0 { HookKind::Fentry } else { HookKind::Cyg };
        let hook =
            HookContext { function, return_address: 0, hook_return_address, sp: 0, fp: 0, kind };
        (hook_return_address != 0).then_some(hook)
    }
}
