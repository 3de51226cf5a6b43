//! Reads how a session's events were counted, and its system-wide counts.

use super::image::{Image, decode_string};
use crate::model::*;
use callmon_format::records::{self, EventStatus, kind};

/// Scales multiplexed events, and removes the columns of those that never ran.
pub fn scale_multiplexed_counts(
    image: &Image<'_>,
    session: u32,
    metadata: &mut Metadata,
    costs: &mut [StackSample],
) {
    let statuses = image
        .list_chunks(kind::EVENT_STATUS, session)
        .filter_map(|chunk| chunk.read_record::<EventStatus>());
    let mut scales = Vec::new();
    for ((column, name), (mut status, _)) in metadata.events.iter().enumerate().zip(statuses) {
        if status.is_time != 0 {
            costs.iter_mut().for_each(|cost| cost.events[column] = cost.self_ns);
            (status.period, status.enabled_ns, status.running_ns) =
                (metadata.resolution_ns as u64, 1, 1);
        }
        let EventStatus {
            period, enabled_ns, running_ns, missed_threads, gaps, is_partial, ..
        } = status;
        let (multiplex_times, is_partial) =
            (MultiplexTimes { enabled_ns, running_ns }, is_partial != 0);
        let counter_status = CounterStatus {
            period,
            multiplex_times,
            is_scaled: multiplex_times.is_multiplexed() && !is_partial,
            is_partial,
            is_total_only: period == 0 && metadata.mode == Mode::Sampled,
            missed_threads,
            close_count: gaps,
        };
        metadata.counter_statuses.insert(name.clone(), counter_status);
        scales.push(counter_status);
    }
    for (column, CounterStatus { multiplex_times, is_scaled, .. }) in
        scales.into_iter().enumerate().rev()
    {
        let has_counts = costs.iter().any(|cost| cost.events[column] > 0);
        if multiplex_times.running_ns == 0 && !has_counts {
            metadata.events.remove(column);
            costs.iter_mut().for_each(|cost| _ = cost.events.remove(column));
        } else if is_scaled {
            let counts = costs.iter_mut().map(|cost| &mut cost.events[column]);
            counts.for_each(|count| *count = multiplex_times.scale_count(*count).unwrap_or(*count));
        }
    }
}

pub fn read_system_counts(
    image: &Image<'_>,
    process: &records::Process,
    number: u32,
    session: &records::Session,
) -> Vec<SystemCount> {
    let events = image
        .list_chunks(kind::SYSTEM_EVENT, number)
        .filter_map(|chunk| chunk.read_record::<u64>());
    let mut counts: Vec<_> = events
        .map(|(cpus, name)| SystemCount {
            name: decode_string(name),
            scope: format!("process {}, section {number}", process.pid),
            started_unix_ns: process.started_unix_ns,
            cpus,
            readings: Vec::new(),
        })
        .collect();
    for (reading, _) in
        image.list_chunks(kind::SYSTEM_READINGS, number).flat_map(|chunk| chunk.read_records())
    {
        let records::SystemReading { event, clears, elapsed_ns, count, enabled_ns, running_ns } =
            reading;
        if let Some(system_count) =
            counts.get_mut(event as usize).filter(|_| clears == session.clears)
        {
            let multiplex_times = MultiplexTimes { enabled_ns, running_ns };
            system_count.readings.push(SystemReading { elapsed_ns, count, multiplex_times });
        }
    }
    counts
}
