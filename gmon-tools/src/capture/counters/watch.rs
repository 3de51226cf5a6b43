//! Reads system-wide events for as long as the launched program runs.

use crate::model::*;
use anyhow::{Context, Result};
use callmon_events::kernel::Reading;
use callmon_events::{Event, Kind, compute_poll_interval_ns, sysfs};
use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

pub struct SystemWatch {
    stop_sender: mpsc::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

fn open_counters(event: &Event) -> Result<Vec<OwnedFd>> {
    let open_on_cpu = |cpu| {
        let opened = event.counters[0].attributes.open(Some(cpu));
        opened.with_context(|| format!("cannot count `{}` on CPU {cpu}", event.name))
    };
    sysfs::parse_cpu_list(&event.cpus).map(open_on_cpu).collect()
}

fn read_total(counters: &[OwnedFd]) -> Reading {
    counters.iter().filter_map(Reading::from_descriptor).fold(Reading::default(), Reading::plus)
}

impl SystemWatch {
    /// Returns `None` if no event is system-wide. After each interval, `save` receives a profile
    /// that contains only the cumulative counts.
    pub fn start(
        events: &[Event],
        save: impl Fn(&Profile) -> Result<()> + Send + 'static,
    ) -> Result<Option<Self>> {
        let events: Vec<_> = events.iter().filter(|event| event.kind == Kind::System).collect();
        if events.is_empty() {
            return Ok(None);
        }
        let counters = events.iter().copied().map(open_counters).collect::<Result<Vec<_>>>()?;
        let started_unix_ns =
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let mut profile = Profile::default();
        profile.metadata.system.extend(events.iter().zip(&counters).map(|(event, cpus)| {
            SystemCount {
                name: event.name.to_string(),
                scope: "run".to_owned(),
                started_unix_ns,
                cpus: cpus.len() as u64,
                readings: Vec::new(),
            }
        }));
        let baselines: Vec<_> = counters.iter().map(|cpus| read_total(cpus)).collect();
        let (start, (stop_sender, stop_receiver)) = (Instant::now(), mpsc::channel());
        let elapsed_ns = move || start.elapsed().as_nanos() as u64;
        let thread = std::thread::spawn(move || {
            loop {
                let wait_result = stop_receiver
                    .recv_timeout(Duration::from_nanos(compute_poll_interval_ns(elapsed_ns())));
                for ((system_count, cpus), &baseline) in
                    profile.metadata.system.iter_mut().zip(&counters).zip(&baselines)
                {
                    let Reading { count, enabled_ns, running_ns } =
                        read_total(cpus).since(baseline);
                    let multiplex_times = MultiplexTimes { enabled_ns, running_ns };
                    system_count.readings.push(SystemReading {
                        elapsed_ns: elapsed_ns(),
                        count,
                        multiplex_times,
                    });
                }
                let save_result = save(&profile);
                if wait_result != Err(RecvTimeoutError::Timeout) {
                    return save_result;
                }
            }
        });
        Ok(Some(Self { stop_sender, thread }))
    }

    pub fn finish(self) -> Result<()> {
        drop(self.stop_sender);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
