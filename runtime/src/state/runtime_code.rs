//! The one registry of the addresses at which a thread is inside the runtime.

unsafe extern "C" {
    safe static __start_callmon_hooks: u8;
    safe static __stop_callmon_hooks: u8;
}

/// Every way into the runtime passes through code in the ELF section `callmon_hooks`.
pub fn contains(address: usize) -> bool {
    (&raw const __start_callmon_hooks as usize..&raw const __stop_callmon_hooks as usize)
        .contains(&address)
}
