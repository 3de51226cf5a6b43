//! The conditions that make two profiles hard to compare.

use super::Comparison;
use crate::analysis::overview::Overview;
use crate::model::{Clock, Diagnostic};

#[derive(Clone, Debug, PartialEq)]
pub enum ComparisonNote<'a> {
    /// A diagnostic of the baseline profile.
    Before(&'a Diagnostic),
    After(&'a Diagnostic),
    ModesOrClocksDiffer,
    WallClockNoiseAssumed,
    OffCpuOnOneSide,
    EventSetsDiffer,
    ProcessCountsDiffer {
        before: usize,
        after: usize,
    },
    /// `drift` is the ratio of the two speeds, minus 1.
    HostSpeedsDiffer {
        drift: f64,
    },
}

impl Comparison {
    pub fn list_notes(&self) -> Vec<ComparisonNote<'_>> {
        use ComparisonNote::*;
        let [before, after] = self.sides.each_ref().map(|side| &side.overview);
        let is_wall_clock =
            |overview: &Overview| !matches!(overview.info.clock, Clock::Cpu | Clock::ThreadCpu);
        let max_event_count = before.info.events.len().max(after.info.events.len());
        let differences = [
            ((before.info.mode, before.info.clock) != (after.info.mode, after.info.clock))
                .then_some(ModesOrClocksDiffer),
            (is_wall_clock(before) || is_wall_clock(after)).then_some(WallClockNoiseAssumed),
            ((before.total.off_cpu_ns > 0) != (after.total.off_cpu_ns > 0))
                .then_some(OffCpuOnOneSide),
            (self.list_common_events().count() < max_event_count).then_some(EventSetsDiffer),
            (before.processes != after.processes).then_some(ProcessCountsDiffer {
                before: before.processes,
                after: after.processes,
            }),
            (self.observed_drift > self.drift)
                .then_some(HostSpeedsDiffer { drift: self.observed_drift }),
        ];
        let diagnostics =
            before.diagnostics.iter().map(Before).chain(after.diagnostics.iter().map(After));
        diagnostics.chain(differences.into_iter().flatten()).collect()
    }
}
