//! Reads system-wide events over a session. The runtime has no thread of its own, so an interval
//! lasts until the first tick or API call after it is due.

use crate::collect::Recording;
use crate::profile_file::records::SessionRecord;
use crate::profile_file::{Chunk, Owner};
use callmon_events::kernel::Reading;
use callmon_events::{Event, compute_poll_interval_ns, sysfs};
use callmon_format::diagnostics::DiagnosticCode;
use callmon_format::records::{SystemReading, kind};
use callmon_sys::descriptors::Descriptor;
use callmon_sys::perf_event;
use callmon_sys::signals::SignalsBlocked;
use callmon_sys::vec::ArenaVec;

const READINGS_PER_CHUNK: usize = 32;

struct CpuCounter {
    cpu: u32,
    descriptor: Descriptor,
    last: Reading,
}

struct Series {
    event: Event,
    /// Empty if one could not be opened, since a sum over the others would mislead.
    cpus: ArenaVec<CpuCounter>,
    /// Since the last clear, and without pauses.
    total: Reading,
    clears: u32,
    /// Its last record is rewritten until `due_ns`.
    chunk: Option<Chunk>,
    due_ns: u64,
}

#[derive(Default)]
pub struct SystemCounters(ArenaVec<Series>);

impl SystemCounters {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, event: Event) {
        let (cpus, total) = Default::default();
        self.0.push(Series { event, cpus, total, clears: 0, chunk: None, due_ns: 0 });
    }

    pub fn start(&mut self, recording: &'static Recording, blocked: &SignalsBlocked, owner: Owner) {
        for Series { event, cpus, .. } in self.0.iter_mut() {
            let opened = sysfs::parse_cpu_list(&event.cpus).try_for_each(|cpu| {
                let opened = perf_event::open(&event.counters[0].attributes, Some(cpu))?;
                let descriptor = recording.descriptors.insert(&opened, blocked)?;
                cpus.push(CpuCounter { cpu, descriptor, last: Reading::default() })
            });
            if opened.is_none() {
                cpus.clear();
            }
            recording.profile.add_record(
                blocked,
                kind::SYSTEM_EVENT,
                owner,
                cpus.len() as u64,
                event.name.as_bytes(),
            );
        }
        // Opening one can take milliseconds, which are no part of the session.
        self.0.iter_mut().for_each(|series| _ = series.take_change(recording, blocked));
    }

    pub fn update_readings(
        &mut self,
        recording: &Recording,
        blocked: &SignalsBlocked,
        owner: Owner,
        record: &SessionRecord,
    ) {
        let allocate_chunk = || {
            let size = size_of::<SystemReading>();
            recording.profile.allocate_chunk(
                blocked,
                kind::SYSTEM_READINGS,
                owner,
                size,
                READINGS_PER_CHUNK,
            )
        };
        for (series, index) in self.0.iter_mut().zip(0..) {
            let change = series.take_change(recording, blocked);
            if core::mem::replace(&mut series.clears, record.clears.get()) != series.clears {
                (series.total, series.due_ns) = (Reading::default(), 0);
            }
            if record.is_paused.get() == 0 {
                series.total = series.total.plus(change);
                series.store_reading(allocate_chunk, index, record.elapsed_ns.get());
            }
        }
    }
}

impl Series {
    fn take_change(&mut self, recording: &Recording, blocked: &SignalsBlocked) -> Reading {
        let mut change = Reading::default();
        for CpuCounter { cpu, descriptor, last } in self.cpus.iter_mut() {
            if let Some(now) = descriptor.read() {
                change = change.plus(now.since(core::mem::replace(last, now)));
            } else if let Some(event) =
                perf_event::open(&self.event.counters[0].attributes, Some(*cpu))
                && descriptor.replace(&event, blocked).is_some()
            {
                *last = Reading::default();
                recording.profile.add_diagnostic(
                    blocked,
                    DiagnosticCode::SystemCounterClosed,
                    self.event.name,
                );
            }
        }
        change
    }

    fn store_reading(
        &mut self,
        allocate_chunk: impl Fn() -> Option<Chunk>,
        event: u32,
        elapsed_ns: u64,
    ) -> Option<()> {
        let is_new = self.due_ns == 0;
        if self.chunk.is_none_or(|chunk| is_new && chunk.count() == chunk.capacity()) {
            self.chunk = Some(allocate_chunk()?);
        }
        let chunk = self.chunk?;
        let (Reading { count, enabled_ns, running_ns }, clears) = (self.total, self.clears);
        let reading = SystemReading { event, clears, elapsed_ns, count, enabled_ns, running_ns };
        let record_count = chunk.count() + usize::from(is_new);
        // SAFETY: the record is aligned, and is accessed only under the sessions' lock.
        unsafe { chunk.get_record(record_count.checked_sub(1)?)?.cast().write(reading) };
        chunk.publish(record_count);
        self.due_ns = match is_new {
            true => elapsed_ns + compute_poll_interval_ns(elapsed_ns),
            false => Some(self.due_ns).filter(|&due_ns| due_ns > elapsed_ns).unwrap_or(0),
        };
        Some(())
    }
}
