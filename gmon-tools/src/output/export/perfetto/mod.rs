//! The timeline as Perfetto's track events: a track for each thread, and a slice for each call.

mod proto;

use super::to_proto_id;
use crate::analysis::timeline::Timeline;
use crate::model::*;
use crate::output::render::text::escape_control_chars;
use prost::Message;
use proto::*;
use rustc_hash::FxHashSet;
use std::io::{self, Write};

const FUNCTION_CATEGORY: u64 = 1;
const REGION_CATEGORY: u64 = 2;
/// The kernel's upper limit for process and thread ids.
const PID_MAX_LIMIT: u32 = 1 << 22;

fn write_packet(out: &mut dyn Write, packet: Packet) -> io::Result<()> {
    let packet = Packet { trusted_packet_sequence_id: 1, ..packet };
    out.write_all(&Trace { packet }.encode_to_vec())
}

fn write_names(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let interned =
        |iid, name: &str| Interned { iid, name: escape_control_chars(name).into_owned() };
    let names = profile.functions.entries().map(|(id, row)| interned(to_proto_id(id), &row.name));
    let interned_data = Some(InternedData {
        event_categories: vec![
            interned(FUNCTION_CATEGORY, "function"),
            interned(REGION_CATEGORY, "region"),
        ],
        event_names: names.collect(),
    });
    let sequence_flags = INCREMENTAL_STATE_CLEARED;
    write_packet(out, Packet { interned_data, sequence_flags, ..Packet::default() })
}

/// Perfetto merges tracks with equal ids, so an id that another host, run or image uses is
/// replaced.
fn create_id_allocator() -> impl FnMut(u32) -> u32 {
    let (mut used_ids, mut last_synthetic_id) = (FxHashSet::from_iter([0]), PID_MAX_LIMIT);
    move |mut id| {
        while !used_ids.insert(id) {
            last_synthetic_id += 1;
            id = last_synthetic_id;
        }
        id
    }
}

fn write_tracks(out: &mut dyn Write, data: &Measurements) -> io::Result<()> {
    let (mut allocate_pid, mut allocate_tid) = (create_id_allocator(), create_id_allocator());
    let labels = ProcessLabels::from_processes(&data.processes);
    let pids = data.processes.map(|process| allocate_pid(process.pid));
    let processes = data.processes.entries().map(|(id, process)| {
        let process_name = escape_control_chars(&labels.format_label(process)).into_owned();
        let process = Some(ProcessDescriptor { pid: pids[id], process_name });
        TrackDescriptor { uuid: data.threads.len() as u64 + to_proto_id(id), process, thread: None }
    });
    let threads = data.threads.entries().map(|(id, thread)| {
        let pid = pids[thread.process];
        let is_main = thread.tid == data.processes[thread.process].pid;
        let tid = allocate_tid(if is_main { pid } else { thread.tid });
        let thread_name = escape_control_chars(&thread.name).into_owned();
        let thread = Some(ThreadDescriptor { pid, tid, thread_name });
        TrackDescriptor { uuid: to_proto_id(id), process: None, thread }
    });
    processes.chain(threads).try_for_each(|track| {
        write_packet(out, Packet { track_descriptor: Some(track), ..Packet::default() })
    })
}

fn write_event(out: &mut dyn Write, timestamp_ns: u64, event: TrackEvent) -> io::Result<()> {
    let (timestamp, track_event) = (Some(timestamp_ns), Some(event));
    let sequence_flags = NEEDS_INCREMENTAL_STATE;
    write_packet(out, Packet { timestamp, track_event, sequence_flags, ..Packet::default() })
}

fn build_begin_event(profile: &Profile, call: &TracedCall) -> TrackEvent {
    let function = profile.get_leaf_function(call.stack);
    let is_region = profile.functions[function].kind == FunctionKind::Region;
    let unfinished = || DebugAnnotation { name: "returned".to_owned(), bool_value: false };
    TrackEvent {
        kind: SLICE_BEGIN,
        track_uuid: to_proto_id(call.thread),
        name_iid: Some(to_proto_id(function)),
        category_iid: Some(if is_region { REGION_CATEGORY } else { FUNCTION_CATEGORY }),
        debug_annotation: (!call.returned).then(unfinished),
    }
}

/// `calls` belong to one thread and are sorted by entry time. Slices must nest, so a slice that
/// does not contain the next call ends before it.
fn write_slices(
    out: &mut dyn Write,
    profile: &Profile,
    timeline: &Timeline<'_>,
    calls: &[&TracedCall],
) -> io::Result<()> {
    let track_uuid = to_proto_id(calls[0].thread);
    let build_end_event = || TrackEvent { kind: SLICE_END, track_uuid, ..TrackEvent::default() };
    let mut open: Vec<(usize, u64)> = Vec::new();
    for call in calls {
        let (depth, start) = (timeline.depths[call.stack], timeline.get_start_ns(call));
        let end = start.saturating_add(call.duration_ns);
        while let Some((_, end_ns)) = open.pop_if(|outer| outer.0 >= depth || outer.1 < end) {
            write_event(out, end_ns.min(start), build_end_event())?;
        }
        write_event(out, start, build_begin_event(profile, call))?;
        open.push((depth, end));
    }
    open.into_iter().rev().try_for_each(|(_, end)| write_event(out, end, build_end_event()))
}

pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    write_names(out, profile)?;
    write_tracks(out, &profile.data)?;
    let timeline = Timeline::from_profile(profile);
    let calls = timeline.list_calls();
    let mut threads = calls.chunk_by(|a, b| a.thread == b.thread);
    threads.try_for_each(|calls| write_slices(out, profile, &timeline, calls))
}
