//! The functions of Profiler.h, for programs that were written for the CodeWarrior Profiler.

use super::{regions, set_recording};
use crate::api_types::{Error, Options, Sizes, Status};
use crate::collect::regions::SavedRegions;
use crate::control::requests::Request;
use crate::entry::requests::send_request;
use crate::entry::stubs::export_with_caller;
use callmon_format::settings::{Method, Mode, Timebase};
use callmon_sys::{arena, define_tls};
use core::cell::Cell;
use core::ffi::{c_char, c_int, c_long, c_short, c_ulong};

/// The Mac's `paramErr`, `memFullErr` and `ioErr`.
fn to_os_error(result: c_int) -> c_short {
    match Error::from_code(result) {
        None => 0,
        Some(Error::NoRoom) => -108,
        Some(Error::Unwritable) => -36,
        Some(_) => -50,
    }
}

#[unsafe(no_mangle)]
extern "C" fn ProfilerInit(
    method: c_short,
    timebase: c_short,
    _functions: c_long,
    _depth: c_long,
) -> c_short {
    use Timebase::*;
    // By the header's numbers: ticks, Time Manager, microseconds, PowerPC, best, Win32.
    let timebase = [Ticks, Microseconds, Microseconds, Cycles, Best, Nanoseconds]
        .get(timebase as usize)
        .copied();
    let Some((method, timebase)) = Method::from_number(method as u32).zip(timebase) else {
        return to_os_error(Error::Invalid as c_int);
    };
    let options = Options {
        mode: Mode::Timed as u32 + 1,
        timebase: timebase as u32 + 1,
        method: method as u32 + 1,
        ..Options::default()
    };
    to_os_error(send_request(Request::Init, &raw const options as usize))
}

#[unsafe(no_mangle)]
extern "C" fn ProfilerTerm() {
    send_request(Request::Term, 0);
}

export_with_caller!(ProfilerSetStatus => set_recording);
export_with_caller!(__PROFILE_ENTRY => regions::begin_region);
export_with_caller!(__PROFILE_EXIT => regions::end_region);

#[unsafe(no_mangle)]
extern "C" fn ProfilerGetStatus() -> c_short {
    (send_request(Request::SessionStatus, 0) == Status::Recording as c_int).into()
}

#[unsafe(no_mangle)]
extern "C" fn ProfilerGetDataSizes(functions: Option<&mut c_long>, depth: Option<&mut c_long>) {
    let mut sizes = Sizes::default();
    send_request(Request::Sizes, &raw mut sizes as usize);
    for (output, size) in [(functions, sizes.entries), (depth, sizes.depth)] {
        output.into_iter().for_each(|output| *output = size as c_long);
    }
}

/// A first byte that is the length of the rest marks a Pascal string. No file name starts with
/// a control character, so one of those is a length even if no zero byte follows the name.
#[unsafe(no_mangle)]
unsafe extern "C" fn ProfilerDump(name: *const c_char) -> c_short {
    // SAFETY: the name is null, a C string or a Pascal string, and no more of it is read than either has.
    let is_pascal = !name.is_null()
        && unsafe {
            let length = usize::from(*name.cast::<u8>());
            length < usize::from(b' ')
                || (length != usize::from(b'/')
                    && length != usize::from(b'.')
                    && libc::strnlen(name.add(1), length + 1) == length)
        };
    // SAFETY: as above.
    if is_pascal { unsafe { ProfilerDumpPascal(name.cast()) } } else { ProfilerDumpC(name) }
}

#[unsafe(no_mangle)]
extern "C" fn ProfilerDumpC(name: *const c_char) -> c_short {
    to_os_error(send_request(Request::Dump, name as usize))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ProfilerDumpPascal(name: *const u8) -> c_short {
    let mut text = [0u8; 256];
    if !name.is_null() {
        // SAFETY: a Pascal string has as many bytes as its first one says, and they fit.
        unsafe { text.as_mut_ptr().copy_from(name.add(1), usize::from(*name)) };
    }
    to_os_error(send_request(Request::Dump, text.as_ptr() as usize))
}

#[unsafe(no_mangle)]
extern "C" fn ProfilerClear() {
    send_request(Request::Clear, 0);
}

/// The reference of the running cooperative thread: 0 for the main one, or `DELETED`.
#[repr(transparent)]
struct RunningThread(Cell<usize>);

define_tls!(RunningThread, "callmon_cooperative_thread");

/// The running cooperative thread has deleted itself.
const DELETED: usize = 1;

struct MainThread(SavedRegions);

// SAFETY: cooperative threads take turns on one real thread.
unsafe impl Sync for MainThread {}

static MAIN_THREAD: MainThread = MainThread(SavedRegions::new());

#[unsafe(no_mangle)]
extern "C" fn ProfilerGetMainThreadRef() -> c_ulong {
    &raw const MAIN_THREAD.0 as c_ulong
}

/// Zeroed memory is a thread with no open region.
#[unsafe(no_mangle)]
extern "C" fn ProfilerCreateThread(
    _depth: c_long,
    _stack_bytes: c_long,
    thread: Option<&mut c_ulong>,
) -> c_short {
    let Some(thread) = thread else { return to_os_error(Error::Invalid as c_int) };
    *thread =
        arena::allocate(size_of::<SavedRegions>()).map_or(0, |saved| saved.as_ptr() as c_ulong);
    to_os_error(if *thread == 0 { Error::NoRoom as c_int } else { 0 })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ProfilerDeleteThread(thread: c_ulong) {
    let saved =
        core::ptr::NonNull::new(thread as *mut u8).filter(|_| thread != ProfilerGetMainThreadRef());
    if let Some(saved) = saved {
        RunningThread::get()
            .0
            .update(|running| if running == thread as usize { DELETED } else { running });
        // SAFETY: the reference came from `ProfilerCreateThread`, and is not used again.
        unsafe { arena::free(saved, size_of::<SavedRegions>()) };
    }
}

/// Calls with compiler hooks follow a switch by themselves; regions are switched here.
#[unsafe(no_mangle)]
unsafe extern "C" fn ProfilerSwitchToThread(thread: c_ulong) {
    let discarded = SavedRegions::new();
    let from = match RunningThread::get().0.replace(thread as usize) {
        0 => &raw const MAIN_THREAD.0,
        DELETED => &raw const discarded,
        running => running as *const SavedRegions,
    };
    let pair = [from, thread as *const SavedRegions];
    if thread != 0 && pair[0] != pair[1] {
        send_request(Request::SwitchRegions, &raw const pair as usize);
    }
}
