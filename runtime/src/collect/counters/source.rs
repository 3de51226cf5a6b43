//! The ways in which a thread reads one counter.

use crate::collect::Recording;
use callmon_events::kernel::{Attributes, Reading};
use callmon_events::{Counter, Event, Kind};
use callmon_sys::clock::CpuClock;
use callmon_sys::descriptors::Descriptor;
use callmon_sys::perf_event::{self, EventMapping, OverflowEvent};
use callmon_sys::process;
use callmon_sys::signals::SignalsBlocked;
use core::cell::RefCell;

pub enum Source {
    /// It signals the thread after each period. Only slow paths access it.
    Sampled(RefCell<OverflowEvent>),
    /// The kernel adds a record to a ring for each occurrence, so one load gives the count.
    Ring(EventMapping),
    /// By its register. While it is not scheduled, its whole count is in the page.
    Direct(EventMapping),
    Read(Descriptor),
    /// The thread's CPU clock is what task-clock counts.
    CpuClock,
    Switches,
}

impl Source {
    pub fn open(
        recording: &'static Recording,
        blocked: &SignalsBlocked,
        event: &Event,
        counter: &Counter,
    ) -> Option<Self> {
        let open_counting = || {
            let event = perf_event::open(&counter.attributes, None)?;
            let page = counter.is_direct.then(|| EventMapping::new(&event, false)).flatten();
            let direct = page.filter(EventMapping::allows_direct_reads).map(Self::Direct);
            direct.or_else(|| recording.descriptors.insert(&event, blocked).map(Self::Read))
        };
        match event.kind {
            _ if event.period > 0 => {
                Some(Self::Sampled(OverflowEvent::open(&counter.attributes)?.into()))
            }
            Kind::TaskClock => Some(Self::CpuClock),
            Kind::Switches => Some(Self::Switches),
            Kind::Occurrence => {
                let event = perf_event::open(&Attributes { period: 1, ..counter.attributes }, None);
                event
                    .and_then(|event| EventMapping::new(&event, true))
                    .map(Self::Ring)
                    .or_else(open_counting)
            }
            _ => open_counting(),
        }
    }

    /// Returns `None` if the program has closed its descriptor. It preserves `errno`.
    #[inline]
    pub fn read(&self) -> Option<Reading> {
        let count = match self {
            Self::Sampled(event) => return Some(event.borrow().mapping.read(false)),
            Self::Direct(page) => return Some(page.read(true)),
            Self::Read(descriptor) => return descriptor.read(),
            Self::Ring(ring) => ring.count_samples(),
            Self::CpuClock => CpuClock::Exact.read(0),
            Self::Switches => process::read_resource_usage(libc::RUSAGE_THREAD)
                .map_or(0, |usage| usage.voluntary_switches + usage.involuntary_switches),
        };
        Some(Reading { count, enabled_ns: 1, running_ns: 1 })
    }
}
