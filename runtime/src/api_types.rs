//! The types of the C API, which callmon.h declares and the Rust API wraps.

use core::ffi::c_char;

/// Zero means the default in every field, so a choice is its number in `settings` plus one.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Options {
    pub mode: u32,
    pub timebase: u32,
    pub method: u32,
    pub paused: u32,
    pub rate_hz: u32,
    pub memory_mib: u32,
    pub trace_calls: u32,
    pub trace_keep: u32,
    pub trace_min_ns: u32,
    pub reserved: [u32; 7],
    pub events: *const c_char,
}

/// How much a session holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Sizes {
    /// Arcs, stacks and call paths, over all threads.
    pub entries: u64,
    /// The most calls that one path has, in timed mode.
    pub depth: u64,
    /// What they take in the profile.
    pub bytes: u64,
}

/// Why a call of the API failed. Nothing was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
#[non_exhaustive]
pub enum Error {
    /// A recording session (a section, in the manual) is open already.
    AlreadyOpen = -1,
    /// No session is open.
    NotOpen = -2,
    /// An option or an argument is not valid.
    Invalid = -3,
    /// The dump could not be written.
    Unwritable = -4,
    /// There is no memory or disk space to record into.
    NoRoom = -5,
    /// An event is unknown, or the kernel refuses to count it.
    Event = -6,
}

impl Error {
    pub(crate) fn from_code(code: i32) -> Option<Self> {
        use Error::*;
        [AlreadyOpen, NotOpen, Invalid, Unwritable, NoRoom, Event]
            .into_iter()
            .find(|&error| error as i32 == code)
    }

    pub(crate) fn get_message(self) -> &'static core::ffi::CStr {
        match self {
            Error::AlreadyOpen => c"a callmon section is open already; end it first",
            Error::NotOpen => c"no callmon section is open; start one first",
            Error::Invalid => {
                c"a callmon option or argument is null or outside its documented range"
            }
            Error::Unwritable => {
                c"the callmon dump could not be written; the data is kept, so try another path"
            }
            Error::NoRoom => c"callmon has no memory or disk space to record into",
            Error::Event => {
                c"an event is unknown or refused; `callmon events` lists what can be counted"
            }
        }
    }
}

/// Whether the process is recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Status {
    /// Neither a section nor automatic recording is under way.
    Off = 0,
    /// Calls are being recorded.
    Recording = 1,
    /// Recording is paused.
    Paused = 2,
}
