//! The runtime of the callmon profiler, and its API for Rust programs.
//!
//! A [`Session`] records from its start until it is dropped, and then writes a profile that
//! `callmon flat` and the other reports read. A [`Region`] names a stretch of code, and needs no
//! compiler hooks.
//!
//! ```
//! # fn main() -> Result<(), callmon::Error> {
//! # let name = std::env::temp_dir().join(format!("callmon-doc-{}", std::process::id()));
//! # std::fs::create_dir(&name).unwrap();
//! # let (directory, name) = (name.clone(), name.join("parse"));
//! callmon::manual_start!();
//!
//! let session = callmon::Session::builder().mode(callmon::Mode::Timed).dump_to(&name).start()?;
//! {
//!     let _region = callmon::region(c"parse");
//!     // The work to be measured.
//! }
//! drop(session);
//! # assert!(cfg!(feature = "disabled") || name.exists());
//! # std::fs::remove_dir_all(directory).unwrap();
//! # Ok(())
//! # }
//! ```
//!
//! With the `disabled` feature every function here does nothing, and the runtime is left out.
#![cfg_attr(not(feature = "std"), no_std)]

#[cfg(feature = "std")]
mod rust_api;
#[cfg(feature = "std")]
pub use rust_api::*;

mod api_types;

// The layers, from the top. Each imports only from those after it.
#[cfg(not(feature = "disabled"))]
mod entry;

#[cfg(not(feature = "disabled"))]
mod control;

#[cfg(not(feature = "disabled"))]
mod patch;

#[cfg(not(feature = "disabled"))]
mod collect;

#[cfg(not(feature = "disabled"))]
mod state;

#[cfg(not(feature = "disabled"))]
mod modules;

#[cfg(not(feature = "disabled"))]
mod profile_file;

#[cfg(not(feature = "std"))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: abort has no preconditions.
    unsafe { libc::abort() }
}
