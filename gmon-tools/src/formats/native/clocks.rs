//! Fixes the cycle counter's calibration across snapshots of a running process.
//!
//! The process recalibrates as it runs. With a new calibration, every time would change a little,
//! and functions that have not run since would show in the difference of two snapshots.

use callmon_format::records::{Process, Session};
use callmon_format::timed;
use rustc_hash::FxHashMap;

/// The processes of one file as they were first read, by the cycle at which they started.
#[derive(Default)]
pub struct Clocks(FxHashMap<u64, Process>);

impl Clocks {
    /// Nanoseconds for each unit of a session's clock.
    pub(super) fn get_unit_ns(&mut self, process: &Process, session: &Session) -> f64 {
        let is_calibrated = process.latest_cycles != process.started_cycles;
        if is_calibrated && process.exited == 0 {
            self.0.entry(process.started_cycles).or_insert(*process);
        }
        timed::compute_unit_ns(self.0.get(&process.started_cycles).unwrap_or(process), session)
    }
}
