//! The timeline, with a row for each call.

use crate::analysis::timeline::Timeline;
use crate::model::{Profile, TracedCall};
use crate::output::render::slowest::build_call_columns;
use std::io::{self, Write};

pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let timeline = Timeline::from_profile(profile);
    build_call_columns(profile, &timeline, |call: &&TracedCall| **call)
        .write_csv(out, &timeline.list_calls())
}
