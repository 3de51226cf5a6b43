//! The text of each comparison note.

use crate::analysis::diff::{Comparison, ComparisonNote};

pub fn format_notes(comparison: &Comparison) -> Vec<String> {
    comparison.list_notes().iter().map(format_note).collect()
}

fn format_note(note: &ComparisonNote<'_>) -> String {
    use ComparisonNote::*;
    match note {
        Before(diagnostic) => format!("before: {diagnostic}"),
        After(diagnostic) => format!("after: {diagnostic}"),
        ModesOrClocksDiffer => {
            "the runs differ in mode or clock, so only their call counts are comparable".into()
        }
        WallClockNoiseAssumed => "timed runs have no samples, so their noise is assumed; \
            wall-clock time also increases on a busy host, which --timebase thread-cpu avoids"
            .into(),
        OffCpuOnOneSide => "only one run has off-CPU time; --only running excludes it".into(),
        EventSetsDiffer => "events that only one run counted are omitted".into(),
        ProcessCountsDiffer { before, after } => format!(
            "the runs have different process counts, {before} and {after}; \
             with --append, record both builds equally often"
        ),
        HostSpeedsDiffer { drift } => format!(
            "the host's speed appears to differ by {:.0}% between the runs, based on CPU \
             contention or on identical code with equal call counts; this is added to the noise",
            100.0 * drift
        ),
    }
}
