//! A process can hold several instances of the runtime: preloaded and linked, or `.a` and `.so`.
//! Each has an ELF note. The first in load order records, and the others forward their calls to it.

use super::api::regions;
use super::{dispatch, requests};
use crate::control::requests::Request;
use crate::modules::{Object, loader};
use crate::state::hook_context::HookKind;
use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};
use once_cell::race::OnceRef;

/// The note's type. Each version only adds requests.
const INTERFACE_VERSION: u32 = 2;

type Hook = extern "C" fn(usize, usize, usize, usize, usize, HookKind);
type RegionFunction = extern "C" fn(usize, usize, usize, usize, usize);

#[repr(C)]
pub struct Interface {
    pub enter: Hook,
    pub exit: Hook,
    pub begin_region: RegionFunction,
    pub end_region: RegionFunction,
    send_request: extern "C" fn(Request, usize) -> c_int,
}

static OWN_INTERFACE: Interface = Interface {
    enter: dispatch::enter_slow_path,
    exit: dispatch::exit_slow_path,
    begin_region: regions::begin_region,
    end_region: regions::end_region,
    send_request: requests::send_request,
};
static PRIMARY: OnceRef<'static, Interface> = OnceRef::new();
static PRIMARY_VERSION: AtomicU32 = AtomicU32::new(0);

// The note holds the distance to the interface, so it needs no relocation.
core::arch::global_asm!(
    ".pushsection .note.callmon, \"a\", %note",
    ".balign 4",
    ".long 8, 4, {version}",
    ".asciz \"callmon\"",
    ".hidden {interface}",
    ".long {interface} - .",
    ".popsection",
    version = const INTERFACE_VERSION,
    interface = sym OWN_INTERFACE,
);

fn find_interface(object: Object) -> Option<&'static Interface> {
    let note = object.list_notes().find(|note| note.name == b"callmon\0")?;
    let distance = i32::from_ne_bytes(*note.descriptor.first_chunk()?) as isize;
    PRIMARY_VERSION.store(note.kind, SeqCst);
    // SAFETY: a note points at its instance's interface, and every instance stays loaded.
    unsafe {
        (note.descriptor.as_ptr().addr().wrapping_add_signed(distance) as *const Interface).as_ref()
    }
}

/// Returns whether this instance is the one to record.
pub fn select_primary_instance() -> bool {
    PRIMARY.get_or_init(|| loader::find_map(find_interface).unwrap_or(&OWN_INTERFACE));
    is_primary()
}

pub fn get_primary() -> &'static Interface {
    PRIMARY.get().unwrap_or(&OWN_INTERFACE)
}

pub fn is_primary() -> bool {
    core::ptr::eq(get_primary(), &OWN_INTERFACE)
}

pub fn forward_request(request: Request, argument: usize) -> c_int {
    let required_version = if request < Request::ObjectLoaded { 1 } else { 2 };
    let is_supported = PRIMARY_VERSION.load(SeqCst) >= required_version;
    if is_supported { (get_primary().send_request)(request, argument) } else { 0 }
}

/// A plugin that holds the runtime must not be unloaded: timers and destructors point into it.
pub fn prevent_unloading() {
    let Some(object) = loader::find_object(prevent_unloading as *const () as usize) else { return };
    let mut components = object.get_name().to_bytes().rsplit(|&byte| byte == b'/');
    let is_shared_runtime = components.next().is_some_and(|it| it.starts_with(b"libcallmon.so"));
    if !object.is_executable() && !is_shared_runtime {
        // SAFETY: `dlopen` has this type, and the name is the loader's own C string. It is looked
        // up because referring to it would make every static link warn.
        unsafe {
            let open: Option<unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void> =
                core::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"dlopen".as_ptr()));
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            open.map(|open| open(object.get_name().as_ptr(), flags));
        }
    }
}
