//! pprof's gzipped `profile.proto`, with calls, each time and each event as a sample type.

mod proto;

use super::{build_unique_names, format_header_lines, to_proto_id};
use crate::analysis::flat::are_all_calls_on_paths;
use crate::analysis::metric::Metric;
use crate::analysis::overview::Overview;
use crate::analysis::timeline::compute_depths;

use crate::analysis::values::MetricValues;
use crate::model::*;
use crate::output::render::text::escape_control_chars;
use anyhow::{Result, ensure};
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use std::io::{self, BufWriter, Write};

/// Each sample lists its complete stack, so the size is quadratic in the recursion depth.
const MAX_FRAMES: usize = 200_000_000;

#[derive(Clone, Copy)]
struct StringId(usize);

impl Id for StringId {
    fn new(index: usize) -> Self {
        Self(index)
    }

    fn index(self) -> usize {
        self.0
    }
}

#[derive(Default)]
struct StringTable(Interner<StringId, String>);

impl StringTable {
    fn intern(&mut self, text: &str) -> u64 {
        self.0.intern(escape_control_chars(text).into_owned()).0 as u64
    }

    fn build_value_type(&mut self, name: &str, is_time: bool) -> proto::ValueType {
        let unit = if is_time { "nanoseconds" } else { "count" };
        proto::ValueType { name: self.intern(name), unit: self.intern(unit) }
    }
}

pub fn check_size(profile: &Profile) -> Result<()> {
    let depths = compute_depths(&profile.data);
    let frames: usize = profile.data.costs.iter().map(|cost| depths[cost.stack] + 1).sum();
    ensure!(
        frames <= MAX_FRAMES,
        "the stacks add up to {frames} frames, and a pprof export holds at most {MAX_FRAMES}; \
         shorten them with --depth N"
    );
    Ok(())
}

fn build_mappings(profile: &Profile, strings: &mut StringTable) -> Vec<proto::Mapping> {
    let mut modules: Vec<_> = profile.modules.entries().collect();
    // pprof treats the first mapping as the main executable.
    modules.sort_by_key(|(_, module)| !module.is_executable);
    let mapping = |(id, module): (ModuleId, &Module)| {
        let build_id = callmon_format::Hex(&module.build_id).to_string();
        proto::Mapping {
            id: to_proto_id(id),
            filename: strings.intern(&module.path.to_string_lossy()),
            build_id: strings.intern(&build_id),
            has_functions: true,
        }
    };
    modules.into_iter().map(mapping).collect()
}

/// A line's file comes from its function, so a function has one entry for each of its files.
fn build_locations_and_functions(
    profile: &Profile,
    strings: &mut StringTable,
) -> (Vec<proto::Location>, Vec<proto::Function>) {
    let mut functions = Interner::<FunctionId, proto::Function>::default();
    let names = build_unique_names(profile);
    let location = |(id, site): (LocationId, &Location)| {
        let (function, name) = (&profile.functions[site.function], &names[site.function]);
        let source = site.source.as_ref().or(function.source.as_ref());
        let start = function
            .source
            .as_ref()
            .filter(|source_line| source.is_some_and(|s| s.file == source_line.file));
        // pprof strips the brackets from a name that equals its symbol.
        let symbol = if function.symbol == *name { "" } else { &function.symbol };
        let function_id = to_proto_id(functions.intern(proto::Function {
            id: 0,
            name: strings.intern(name),
            system_name: strings.intern(symbol),
            filename: strings.intern(source.map_or("", |source_line| &source_line.file)),
            start_line: start.map_or(0, |source_line| source_line.line),
        }));
        let line = site.source.as_ref().map_or(0, |source_line| source_line.line);
        proto::Location {
            id: to_proto_id(id),
            mapping_id: function.module.map_or(0, to_proto_id),
            address: site.address.unwrap_or(0),
            line: Some(proto::Line { function_id, line }),
        }
    };
    let locations = profile.locations.entries().map(location).collect();
    let numbered = functions.as_table().entries();
    (
        locations,
        numbered.map(|(n, row)| proto::Function { id: to_proto_id(n), ..row.clone() }).collect(),
    )
}

fn build_thread_labels(
    data: &Measurements,
    strings: &mut StringTable,
) -> Table<ThreadId, Vec<proto::Label>> {
    data.threads.map(|thread| {
        let process = &data.processes[thread.process];
        let labels = [
            ("thread", Some(thread.name.clone())),
            ("tid", Some(thread.tid.to_string())),
            ("pid", Some(process.pid.to_string())),
            ("rank", process.rank.map(|rank| rank.to_string())),
        ];
        let label = |(key, text): (&str, Option<String>)| {
            let text = text.filter(|text| !text.is_empty())?;
            Some(proto::Label { key: strings.intern(key), text: strings.intern(&text) })
        };
        labels.into_iter().filter_map(label).collect()
    })
}

/// Returns the profile message without samples, and the labels for each thread's samples.
fn build_header(
    profile: &Profile,
    overview: &Overview,
) -> (proto::Profile, Table<ThreadId, Vec<proto::Label>>) {
    let mut strings = StringTable::default();
    strings.intern("");
    let mut sample_type = vec![strings.build_value_type("calls", false)];
    let metrics = Metric::list_available(overview).into_iter();
    sample_type
        .extend(metrics.map(|metric| strings.build_value_type(metric.name(), metric.is_time())));
    let (location, function) = build_locations_and_functions(profile, &mut strings);
    let labels = build_thread_labels(&profile.data, &mut strings);
    let starts = profile.data.processes.iter().map(|process| process.started_unix_ns);
    let header = proto::Profile {
        default_sample_type: sample_type[1].name,
        period_type: Some(sample_type[1].clone()),
        period: overview.info.resolution_ns.ceil() as u64,
        sample_type,
        sample: Vec::new(),
        mapping: build_mappings(profile, &mut strings),
        location,
        function,
        time_nanos: starts.min().unwrap_or(0),
        duration_nanos: overview.elapsed_ns,
        comment: format_header_lines(overview).iter().map(|line| strings.intern(line)).collect(),
        string_table: strings.0.into_table().into_iter().collect(),
    };
    (header, labels)
}

pub fn write(out: &mut dyn Write, profile: &Profile, overview: &Overview) -> io::Result<()> {
    let Measurements { stacks, costs, arcs, .. } = &profile.data;
    let (header, labels) = build_header(profile, overview);
    let (metrics, calls_on_paths) =
        (Metric::list_available(overview), are_all_calls_on_paths(profile));
    let mut out = BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::fast()));
    out.write_all(&header.encode_to_vec())?;
    // Concatenated messages parse as one, so the samples can be streamed.
    let mut write_sample = |thread: ThreadId, location_id, calls, values: &MetricValues| {
        let value =
            std::iter::once(calls).chain(metrics.iter().map(|metric| metric.get_value(values)));
        let sample =
            proto::Sample { location_id, value: value.collect(), label: labels[thread].clone() };
        out.write_all(
            &proto::Profile { sample: vec![sample], ..Default::default() }.encode_to_vec(),
        )
    };
    for cost in costs {
        let path = std::iter::successors(Some(cost.stack), |&stack| stacks[stack].parent);
        let locations = path.map(|stack| to_proto_id(stacks[stack].location)).collect();
        let calls = cost.timing.filter(|_| calls_on_paths).map_or(0, |timing| timing.calls);
        write_sample(cost.thread, locations, calls, &MetricValues::from_sample(cost))?;
    }
    for arc in arcs.iter().filter(|_| !calls_on_paths) {
        let locations = std::iter::once(arc.callee).chain(arc.caller).map(to_proto_id).collect();
        write_sample(arc.thread, locations, arc.calls, &MetricValues::default())?;
    }
    out.into_inner()?.finish().map(drop)
}
