//! Turns a timed thread's values into self times, for the runtime's gmon.out and the tool alike.

use crate::chunks::Entry;
use crate::records::{Location, Process, Session, Thread, path};
use crate::settings::Timebase;

/// Nanoseconds for each unit of a session's clock.
pub fn compute_unit_ns(process: &Process, session: &Session) -> f64 {
    let cycles = process.latest_cycles.wrapping_sub(process.started_cycles);
    match session.timebase == Timebase::Cycles as u32 && cycles > 0 {
        true => process.latest_ns.wrapping_sub(process.started_ns) as f64 / cycles as f64,
        false => 1.0,
    }
}

/// A session's sampling period or clock resolution. A profile has the coarsest of its nonempty
/// sessions'.
pub fn compute_resolution_ns(session: &Session, unit_ns: f64) -> f64 {
    (session.resolution_ns as f64).max(unit_ns.min(1e9))
}

/// Whether a path's times are valid: a function's are not without exit hooks.
pub fn is_timed(process: &Process, location: Location) -> bool {
    process.lacks_exit_hooks == 0 || location.module() == Location::REGIONS
}

/// How long a call has been open, given its `OPEN_SINCE`.
pub fn compute_open_time(thread: &Thread, since: u64) -> i64 {
    let now = thread.clock.wrapping_sub(thread.clock_offset);
    if since == 0 { 0 } else { (now.wrapping_sub(since) as i64).max(0) }
}

/// Fills `own[id]` with the self time of each path, in clock units and never negative. `self_times`
/// must be zero, and longer than the number of paths; `paths` gives the last one first.
///
/// Subtracting the hooks' mean cost can leave a short function below zero. It is then raised to
/// zero at its caller's expense, so that the totals of longer functions stay true.
pub fn compute_self_times<'a>(
    process: &Process,
    thread: &Thread,
    paths: impl Iterator<Item = Entry<'a>>,
    self_times: &mut [i64],
) {
    for entry in paths {
        let Some(slot) = self_times.get_mut(entry.key.id as usize) else { continue };
        let open = compute_open_time(thread, entry.get_value(path::OPEN_SINCE));
        let callee_time =
            slot.saturating_add((entry.get_value(path::CONTEXT_INSENSITIVE_TIME) as i64).max(0));
        let total = (entry.get_value(path::TOTAL) as i64).saturating_add(open).max(callee_time);
        let total = if is_timed(process, entry.key.location) { total } else { callee_time };
        *slot =
            if entry.key.location == Location::PATHS_NOT_KEPT { 0 } else { total - callee_time };
        if let Some(parent) = self_times
            .get_mut(entry.key.parent as usize)
            .filter(|_| entry.key.parent < entry.key.id)
        {
            *parent = parent.saturating_add(total);
        }
    }
}
