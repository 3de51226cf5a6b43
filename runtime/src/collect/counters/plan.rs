//! The events of one session, resolved for this machine.

use super::system::SystemCounters;
use crate::api_types::Error;
use crate::collect::Recording;
use crate::collect::options::Options;
use crate::profile_file::Owner;
use crate::profile_file::records::{EventStatusRecord, SessionRecord};
use callmon_events::sysfs::{ROOT_VARIABLE, Sysfs};
use callmon_events::{Event, Kind, Resolver};
use callmon_format::diagnostics::DiagnosticCode;
use callmon_format::records::{EventStatus, kind};
use callmon_format::settings::Mode;
use callmon_sys::environment::get_variable;
use callmon_sys::log;
use callmon_sys::signals::SignalsBlocked;
use callmon_sys::syscall::Capability;
use callmon_sys::text::TextBuffer;
use callmon_sys::vec::ArenaVec;
use core::sync::atomic::Ordering::Relaxed;
use zerocopy::FromZeros;

#[derive(Clone, Copy)]
pub struct SessionOrigin {
    /// The program opened it through the API.
    pub is_explicit: bool,
    /// A forked child continues its parent's session, or its automatic recording.
    pub is_inherited: bool,
}

pub struct Column {
    pub event: Event,
    pub status: Option<&'static EventStatusRecord>,
}

pub struct CounterPlan {
    recording: &'static Recording,
    session: u32,
    /// What each thread counts.
    pub(super) columns: ArenaVec<Column>,
    system: SystemCounters,
}

impl CounterPlan {
    /// Fails only for a session that the program requested. Others continue without events.
    pub fn new(
        recording: &'static Recording,
        blocked: &SignalsBlocked,
        options: &Options,
        origin: SessionOrigin,
        session: u32,
    ) -> Result<Self, Error> {
        let create_empty =
            || Self { recording, session, columns: ArenaVec::new(), system: Default::default() };
        let mut plan = create_empty();
        if options.events.is_empty() {
            return Ok(plan);
        }
        // The launcher reads them for the whole run, and a parent for the session that it forked in.
        let reads_system =
            !origin.is_inherited && (origin.is_explicit || !recording.profile.paths.has_launcher);
        let root = get_variable(ROOT_VARIABLE).and_then(|root| str::from_utf8(root).ok());
        let resolver =
            Resolver::new(root.map_or(Sysfs::REAL, Sysfs), options.mode == Mode::Sampled);
        let list = str::from_utf8(&options.events).unwrap_or("\u{fffd}");
        let add_event = |event: Event| match event.kind {
            Kind::System if reads_system => plan.system.add(event),
            Kind::System => {}
            _ => _ = plan.columns.push(Column { event, status: None }),
        };
        let result = match Capability::Files.is_allowed() && Capability::PerfEvents.is_allowed() {
            true => resolver.resolve(list, add_event).map_err(TextBuffer::from_display),
            false => Err(TextBuffer::new(b"a seccomp filter forbids perf_event_open")),
        };
        let Err(error) = result else { return Ok(plan) };
        let error = str::from_utf8(error.as_bytes()).unwrap_or_default();
        log::print_warning(format_args!("{error}; `callmon events` lists what can be counted"));
        if origin.is_explicit && !origin.is_inherited {
            return Err(Error::Event);
        }
        recording.profile.add_diagnostic(blocked, DiagnosticCode::EventsUnavailable, error);
        Ok(create_empty())
    }

    pub fn count_columns(&self) -> usize {
        self.columns.len()
    }

    /// The NUL-terminated names, for the session's record.
    pub fn join_names(&self) -> TextBuffer {
        let names = self.columns.iter().map(|column| column.event.name.as_bytes());
        names.fold(TextBuffer::default(), |names, name| names.with(name).with(b"\0"))
    }

    pub fn start(&mut self, blocked: &SignalsBlocked) {
        let owner = Owner::session(self.session);
        for Column { event, status } in self.columns.iter_mut() {
            let (is_partial, is_time) =
                (event.is_partial.into(), (event.kind == Kind::SampledTime).into());
            let record = EventStatus {
                period: event.period,
                is_partial,
                is_time,
                ..EventStatus::new_zeroed()
            };
            *status =
                self.recording.profile.add_record(blocked, kind::EVENT_STATUS, owner, record, &[]);
        }
        self.system.start(self.recording, blocked, owner);
        self.recording.counted_session.store(self.session, Relaxed);
    }

    /// Follows each update of the session's times.
    pub fn update_readings(&mut self, blocked: &SignalsBlocked, record: &SessionRecord) {
        self.system.update_readings(self.recording, blocked, Owner::session(self.session), record);
    }

    pub fn has_system_counters(&self) -> bool {
        !self.system.is_empty()
    }
}

impl Drop for CounterPlan {
    fn drop(&mut self) {
        let _ = self.recording.counted_session.compare_exchange(self.session, 0, Relaxed, Relaxed);
    }
}
