//! The API for Rust programs, on top of the C one.

use crate::api_types::Options;
pub use crate::api_types::{Error, Sizes, Status};
pub use callmon_format::settings::{Method, Mode, Timebase, TraceKeep};
use std::ffi::{CStr, CString};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Declares the C functions, or no-op stubs.
macro_rules! c_api {
    ($(fn $name:ident($($argument:ident: $type:ty)?);)*) => {$(
        #[cfg(not(feature = "disabled"))]
        unsafe extern "C" {
            fn $name($($argument: $type)?) -> std::ffi::c_int;
        }

        #[cfg(feature = "disabled")]
        #[inline(always)]
        unsafe fn $name($(_: $type)?) -> std::ffi::c_int {
            0
        }
    )*};
}

c_api! {
    fn callmon_init(options: *const Options);
    fn callmon_term();
    fn callmon_pause();
    fn callmon_resume();
    fn callmon_status();
    fn callmon_clear();
    fn callmon_dump(name: *const std::ffi::c_char);
    fn callmon_get_sizes(sizes: *mut Sizes);
    fn callmon_set_sampling_period(microseconds: u32);
    fn callmon_region_begin(name: *const std::ffi::c_char);
    fn callmon_region_end();
}

fn check_status_code(code: std::ffi::c_int) -> Result<(), Error> {
    Error::from_code(code).map_or(Ok(()), Err)
}

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.get_message().to_string_lossy())
    }
}

impl std::error::Error for Error {}

/// Opts the program out of automatic recording, so that nothing is recorded or written outside
/// its sessions. Use it once, anywhere in the binary crate.
#[macro_export]
macro_rules! manual_start {
    () => {
        #[used]
        #[unsafe(export_name = "callmon_manual_start")]
        static CALLMON_MANUAL_START: i32 = 1;
    };
}

/// The options of a [`Session`]. Unset options come from the `CALLMON_*` variables.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    options: Options,
    events: Option<String>,
    dump_to: Option<PathBuf>,
}

// SAFETY: the one pointer in the options stays null until `start`.
unsafe impl Send for Builder {}

fn saturate_to_u32(value: u128) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}

impl Builder {
    /// What to record.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.options.mode = mode as u32 + 1;
        self
    }

    /// The clock of timed and trace mode.
    pub fn timebase(mut self, timebase: Timebase) -> Self {
        self.options.timebase = timebase as u32 + 1;
        self
    }

    /// Whether timed mode stores calling contexts or only functions and arcs.
    pub fn method(mut self, method: Method) -> Self {
        self.options.method = method as u32 + 1;
        self
    }

    /// Samples per second of CPU time.
    pub fn rate_hz(mut self, rate: u32) -> Self {
        self.options.rate_hz = rate;
        self
    }

    /// The memory limit for stored stacks and calling contexts.
    pub fn memory_mib(mut self, cap: u32) -> Self {
        self.options.memory_mib = cap;
        self
    }

    /// Start paused, until [`resume`].
    pub fn paused(mut self, paused: bool) -> Self {
        self.options.paused = paused.into();
        self
    }

    /// Each thread's trace buffer: its size, what it keeps when full, and the shortest call kept.
    pub fn trace(mut self, calls: u32, keep: TraceKeep, shortest: Duration) -> Self {
        (self.options.trace_calls, self.options.trace_keep) = (calls, keep as u32 + 1);
        self.options.trace_min_ns = saturate_to_u32(shortest.as_nanos());
        self
    }

    /// Counters or presets, spelled as for `callmon record -e`.
    pub fn events(mut self, events: &str) -> Self {
        self.events = Some(events.to_owned());
        self
    }

    /// Where the session writes its profile when it ends. No file is ever overwritten: later
    /// dumps get `2`, `3` and so on after the name.
    pub fn dump_to(mut self, path: impl AsRef<Path>) -> Self {
        self.dump_to = Some(path.as_ref().to_owned());
        self
    }

    /// Starts recording, in every thread. Only one session can be open at a time.
    pub fn start(self) -> Result<Session, Error> {
        let events = self.events.map(CString::new).transpose().map_err(|_| Error::Invalid)?;
        let options = Options {
            events: events.as_deref().map_or(std::ptr::null(), CStr::as_ptr),
            ..self.options
        };
        // SAFETY: the options and their string outlive the call.
        check_status_code(unsafe { callmon_init(&options) })?;
        Ok(Session { dump_to: self.dump_to })
    }
}

/// A recording session. Dropping it dumps and ends it, also during a panic.
///
/// ```no_run
/// # fn main() -> Result<(), callmon::Error> {
/// let _session = callmon::Session::start("startup.profile")?;
/// // The work to be measured.
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use = "the session ends when it is dropped"]
pub struct Session {
    dump_to: Option<PathBuf>,
}

impl Session {
    /// For a session with options.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Starts a session with the default options, to be dumped to `path`.
    pub fn start(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().dump_to(path).start()
    }

    /// Ends the session like a drop, but returns the result of the dump. On an error, the session
    /// is returned with its data, for a [`dump`] to another path.
    pub fn finish(mut self) -> Result<(), (Error, Self)> {
        self.dump_to.take().map_or(Ok(()), dump).map_err(|error| (error, self))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(path) = &self.dump_to
            && let Err(error) = dump(path)
        {
            use std::io::Write;
            let _ = writeln!(std::io::stderr(), "callmon: {path:?}: {error}");
        }
        // SAFETY: it has no preconditions.
        unsafe { callmon_term() };
    }
}

/// Pauses recording, and the clock, in every thread.
pub fn pause() -> Result<(), Error> {
    // SAFETY: it has no preconditions.
    check_status_code(unsafe { callmon_pause() })
}

/// Undoes [`pause`].
#[inline(always)]
pub fn resume() -> Result<(), Error> {
    // SAFETY: it has no preconditions.
    check_status_code(unsafe { callmon_resume() })
}

/// Whether the process is recording, in a session or automatically.
pub fn status() -> Status {
    // SAFETY: it has no preconditions.
    let code = unsafe { callmon_status() };
    [Status::Recording, Status::Paused]
        .into_iter()
        .find(|&status| status as i32 == code)
        .unwrap_or(Status::Off)
}

/// Discards what the current session has recorded, and continues recording.
pub fn clear() -> Result<(), Error> {
    // SAFETY: it has no preconditions.
    check_status_code(unsafe { callmon_clear() })
}

/// Writes what the current session has recorded to the first free name of `path`, `path2`...
pub fn dump(path: impl AsRef<Path>) -> Result<(), Error> {
    let path = CString::new(path.as_ref().as_os_str().as_bytes()).map_err(|_| Error::Invalid)?;
    // SAFETY: the path is a C string.
    check_status_code(unsafe { callmon_dump(path.as_ptr()) })
}

/// Returns the sizes of the current session's data.
pub fn sizes() -> Result<Sizes, Error> {
    let mut sizes = Sizes::default();
    // SAFETY: it only fills `sizes`.
    check_status_code(unsafe { callmon_get_sizes(&mut sizes) }).map(|()| sizes)
}

/// Changes the CPU time between samples, from 50 µs to a second.
pub fn set_sampling_period(period: Duration) -> Result<(), Error> {
    // SAFETY: it has no preconditions.
    check_status_code(unsafe { callmon_set_sampling_period(saturate_to_u32(period.as_micros())) })
}

/// A named range of code in one thread, which reports show like a function.
#[derive(Debug)]
#[must_use = "the region ends when it is dropped"]
pub struct Region(PhantomData<*const ()>);

/// Begins a [`Region`]. Regions nest.
///
/// ```no_run
/// let _region = callmon::region(c"load textures");
/// ```
#[inline(always)]
pub fn region(name: &CStr) -> Region {
    // SAFETY: the name is a C string.
    unsafe { callmon_region_begin(name.as_ptr()) };
    Region(PhantomData)
}

impl Drop for Region {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it has no preconditions.
        unsafe { callmon_region_end() };
    }
}
