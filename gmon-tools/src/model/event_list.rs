//! The rows of `callmon events`: each named event or preset, and whether it is available.

use callmon_events::Cause;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventGroup {
    Preset,
    Software,
    Hardware,
    Arm,
    /// Listed in sysfs by a core PMU.
    Core,
    SystemWide,
}

pub struct EventEntry {
    pub group: EventGroup,
    pub name: String,
    /// The events that `name` expands to, or why it cannot be counted.
    pub events: Result<Vec<String>, Cause>,
}
