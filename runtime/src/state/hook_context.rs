//! The arguments of one call of a hook.

use callmon_sys::compute_hash;
use core::ffi::CStr;

/// Other instances of the runtime pass it too, so its numbers are fixed.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum HookKind {
    /// `-finstrument-functions`.
    Cyg,
    /// `-pg -mfentry`, whose exit hook is `__return__`.
    Fentry,
    /// `-pg`, and any other hook without an exit.
    Mcount,
    Region,
}

#[derive(Clone, Copy)]
pub struct HookContext {
    /// The function that `Cyg` reports, or a region's name as a C string.
    pub function: usize,
    /// The instrumented function's return address.
    pub return_address: usize,
    pub hook_return_address: usize,
    /// The stack and frame pointers at `hook_return_address`.
    pub sp: usize,
    pub fp: usize,
    pub kind: HookKind,
}

impl HookContext {
    /// Identifies the callee. Inlined copies of two functions can share one call of the hook.
    #[inline(always)]
    pub fn get_callee_id(&self) -> u64 {
        let hook = self.hook_return_address as u64;
        match self.kind {
            HookKind::Cyg => hook ^ (self.function as u64).rotate_left(32),
            HookKind::Fentry | HookKind::Mcount => hook,
            HookKind::Region => compute_hash(self.get_region_name()) | 1 << 63,
        }
    }

    pub fn get_region_name(&self) -> &[u8] {
        if self.kind != HookKind::Region || self.function == 0 {
            return &[];
        }
        // SAFETY: the API takes a region's name as a C string.
        unsafe { CStr::from_ptr(self.function as *const _) }.to_bytes()
    }
}
