//! `--start-at`: a thread is recorded only while it is inside one of the trigger functions.

mod symbols;

use crate::modules::{LoaderLock, Modules};
use crate::state::hook_context::{HookContext, HookKind};
use crate::state::tls::TriggerFrame;
use callmon_format::records::Location;
use callmon_format::settings::START_AT;
use callmon_sys::files::File;
use callmon_sys::lock::Lock;
use callmon_sys::signals::SignalsBlocked;
use callmon_sys::text::TextBuffer;
use callmon_sys::vec::ArenaVec;
use callmon_sys::{arch, environment};
use core::ops::Range;
use core::sync::atomic::AtomicBool;

pub struct Triggers {
    /// Symbols or plain names, one to a line.
    names: &'static [u8],
    found: Lock<FoundFunctions>,
    pub was_entered: AtomicBool,
}

#[derive(Default)]
struct FoundFunctions {
    searched_modules: ArenaVec<u32>,
    location_ranges: ArenaVec<Range<u64>>,
}

impl Triggers {
    pub fn from_environment() -> Option<Self> {
        let names = ArenaVec::try_from_iter(environment::get_variable(START_AT)?.iter().copied())?;
        Some(Self { names: names.leak(), found: Lock::default(), was_entered: false.into() })
    }

    /// A child need not enter the functions, so it never reports that it did not.
    pub fn clone_for_child(&self) -> Self {
        Self { names: self.names, found: Lock::default(), was_entered: true.into() }
    }

    /// Whether `hook` is the entry of a trigger function. Each module is searched on first use.
    pub fn matches(&self, modules: &Modules, blocked: &SignalsBlocked, hook: &HookContext) -> bool {
        let pointer =
            if hook.kind == HookKind::Cyg { hook.function } else { hook.hook_return_address };
        let address = arch::get_code_address(pointer);
        let Some(module) = modules.find(blocked, address, LoaderLock::Allowed) else {
            return false;
        };
        let path = TextBuffer::new(modules.get_binary(blocked, &module).path);
        let FoundFunctions { searched_modules, location_ranges } = &mut *self.found.lock(blocked);
        if !searched_modules.contains(&module.id) {
            searched_modules.push(module.id);
            let locate = |address| Location::new(module.id, address).0;
            let add_range = |range: Range<u64>| {
                _ = location_ranges.push(locate(range.start)..locate(range.end))
            };
            let search = |image: &[u8]| symbols::find_functions(image, self.names, add_range);
            let _ = File::open(path.as_c_str()).and_then(|file| file.with_contents(search));
        }
        location_ranges.iter().any(|range| range.contains(&module.get_location(address).0))
    }
}

/// Whether an entry hook shows that `frame` was left without its exit hook.
pub fn is_left_before_entry(frame: TriggerFrame, hook: &HookContext) -> bool {
    frame.sp != 0 && (hook.sp > frame.sp || (hook.kind == HookKind::Fentry && hook.sp == frame.sp))
}

pub fn is_left_by_exit(frame: TriggerFrame, hook: &HookContext) -> bool {
    // A callee that jumps to its exit hook does so at the same depth.
    let is_own_exit = hook.function == frame.function
        && hook.hook_return_address != hook.return_address
        && matches!(hook.kind, HookKind::Cyg | HookKind::Fentry);
    hook.sp > frame.sp || (hook.sp == frame.sp && is_own_exit)
}
