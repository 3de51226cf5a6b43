//! speedscope's JSON: a profile for each metric, of all threads and of each group of them.
//!
//! The call tree is written as frames that open and close, which unlike a list of stacks stays
//! small however deep it is. Their order is by cost, not by time.

use crate::analysis::metric::Metric;
use crate::analysis::overview::Overview;
use crate::analysis::tree::{CallTree, Step};
use crate::model::*;
use crate::output::render::text::{escape_control_chars, format_command_line};
use serde::Serialize;
use std::io::{self, Write};

#[derive(Serialize)]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    name: String,
    exporter: &'a str,
    shared: Shared<'a>,
    profiles: Vec<Evented>,
}

#[derive(Serialize)]
struct Shared<'a> {
    frames: &'a [Frame],
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Frame {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", tag = "type", rename = "evented")]
struct Evented {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    events: Vec<Event>,
}

#[derive(Clone, Copy, Serialize)]
struct Event {
    #[serde(rename = "type")]
    kind: char,
    frame: FunctionId,
    at: u64,
}

impl Evented {
    fn new(name: String, metric: &Metric) -> Self {
        let unit = if metric.is_time() { "nanoseconds" } else { "none" };
        Self { name, unit, start_value: 0, end_value: 0, events: Vec::new() }
    }

    fn add_event(&mut self, kind: char, frame: FunctionId, self_values: u64) {
        self.end_value = self.end_value.saturating_add(self_values);
        self.events.push(Event { kind, frame, at: self.end_value });
    }
}

fn build_frame(profile: &Profile, function: &Function) -> Frame {
    let module = function.module.map(|id| profile.modules[id].name());
    let file = function.source.as_ref().map(|at| &*at.file).or(module.as_deref());
    Frame {
        name: escape_control_chars(&function.name).into_owned(),
        file: file.map(|file| escape_control_chars(file).into_owned()),
        line: function.source.as_ref().map(|at| at.line),
    }
}

/// The profile of all threads, then one for each group if there are several.
fn build_profiles(
    profile: &Profile,
    tree: &CallTree,
    frames: &Table<FunctionId, FunctionId>,
    metric: &Metric,
) -> Vec<Evented> {
    let name =
        |part: &str| escape_control_chars(&format!("{}: {part}", metric.name())).into_owned();
    let mut all_threads = Evented::new(name("all threads"), metric);
    let mut groups = Vec::new();
    for step in tree.walk() {
        let (Step::Enter(id) | Step::Leave(id)) = step;
        let node = &tree.nodes[id];
        let function = &profile.functions[node.function];
        let (kind, self_values) = match (step, function.kind) {
            _ if metric.get_value(&node.total) == 0 => continue,
            (Step::Enter(_), FunctionKind::Group) => {
                groups.push(Evented::new(name(&function.name), metric));
                continue;
            }
            (Step::Leave(_), FunctionKind::Group) => continue,
            (Step::Enter(_), _) => ('O', 0),
            (Step::Leave(_), _) => ('C', metric.get_value(&node.self_values)),
        };
        for part in groups.last_mut().into_iter().chain([&mut all_threads]) {
            part.add_event(kind, frames[node.function], self_values);
        }
    }
    if groups.len() < 2 {
        groups.clear();
    }
    groups.insert(0, all_threads);
    groups
}

pub fn write(out: &mut dyn Write, profile: &Profile, overview: &Overview) -> io::Result<()> {
    let tree = CallTree::from_profile(profile);
    let mut shared = Interner::default();
    let frames = profile.functions.map(|function| shared.intern(build_frame(profile, function)));
    let metrics = Metric::list_available(overview).into_iter();
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        name: format_command_line(&overview.command),
        exporter: concat!("callmon@", env!("CARGO_PKG_VERSION")),
        shared: Shared { frames: shared.as_table() },
        profiles: metrics
            .flat_map(|metric| build_profiles(profile, &tree, &frames, &metric))
            .collect(),
    };
    Ok(serde_json::to_writer(out, &file)?)
}
