//! Why an event cannot be counted, with the next step.

use crate::{MAX_EVENTS, MAX_LIST_BYTES};
use core::fmt::{self, Display, Formatter};
use rustix::io::Errno;

/// The start of a term.
pub type Key = arrayvec::ArrayString<48>;

pub fn truncate_key(term: &str) -> Key {
    Key::from(&term[..term.floor_char_boundary(48)]).unwrap_or_default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error<'a> {
    /// The event or preset, as it was written.
    pub item: &'a str,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Unknown,
    UnknownTerm(Key),
    Unclosed,
    Modifier,
    NotNumber(Key),
    TooWide(Key, u32),
    Threshold {
        max: u64,
    },
    TooMany,
    TooLong,
    NoPmu,
    NoClusterPmu,
    NotArm,
    NotImplemented,
    NoSlots,
    /// `perf_event_paranoid` is `level`, and must be at most `needed`.
    Paranoid {
        level: i32,
        needed: i32,
    },
    Refused(Errno),
}

impl Display for Error<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.cause {
            Cause::Unknown => write!(out, "unknown event `{}`", self.item.escape_debug()),
            cause => write!(out, "cannot count `{}`: {cause}", self.item.escape_debug()),
        }
    }
}

impl Display for Cause {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => out.write_str("no event has this name"),
            Self::UnknownTerm(key) => {
                write!(out, "its PMU has no event or term `{}`", key.escape_debug())
            }
            Self::Unclosed => out.write_str("terms end with a slash, as in pmu/event=0x21/"),
            Self::Modifier => {
                out.write_str("the modifiers are u, k, h and p; tracepoints are not supported")
            }
            Self::NotNumber(key) => {
                write!(out, "`{}` takes a number, such as 33 or 0x21", key.escape_debug())
            }
            Self::TooWide(key, bits) => write!(out, "`{key}` holds only {bits} bits"),
            Self::Threshold { max: 0 } => out.write_str(
                "thresholds need a core with FEAT_PMUv3_TH and a kernel that knows it, and \
                 caps/threshold_max is 0 or missing",
            ),
            Self::Threshold { max } => {
                write!(out, "the threshold is above this core's threshold_max of {max}")
            }
            Self::TooMany => write!(out, "at most {MAX_EVENTS} events are recorded at once"),
            Self::TooLong => {
                write!(out, "an event may take 255 bytes, and the list {MAX_LIST_BYTES}")
            }
            Self::NoPmu => out.write_str(
                "this machine has no hardware PMU (a virtual machine often hides it); software \
                 events such as page-faults need none",
            ),
            Self::NoClusterPmu => out.write_str(
                "this machine has no DSU PMU; it takes an Arm cluster, the arm_dsu_pmu driver, \
                 and firmware that enables it",
            ),
            Self::NotArm => out.write_str(
                "it takes an Arm core's hardware PMU, and this machine has another kind",
            ),
            Self::NotImplemented => {
                out.write_str("this machine's hardware PMU does not implement it")
            }
            Self::NoSlots => {
                out.write_str("the hardware PMU does not give the core's width in caps/slots")
            }
            Self::Paranoid { level, needed } => write!(
                out,
                "kernel.perf_event_paranoid is {level}; run `sudo sysctl \
                 kernel.perf_event_paranoid={needed}`, or get CAP_PERFMON"
            ),
            Self::Refused(error) => write_open_error(*error, out),
        }
    }
}

fn write_open_error(error: Errno, out: &mut Formatter<'_>) -> fmt::Result {
    out.write_str(match error {
        Errno::ACCESS | Errno::PERM => {
            "perf_event_open is forbidden by a seccomp filter or a security module, whatever \
             kernel.perf_event_paranoid says; give a container CAP_PERFMON"
        }
        Errno::NOSYS => "perf_event_open is missing: the kernel lacks CONFIG_PERF_EVENTS, or a seccomp filter or an emulator hides it",
        Errno::OPNOTSUPP => "its PMU cannot sample it, or not with these modifiers; try --mode timed",
        Errno::INVAL => "the kernel rejects its terms or modifiers",
        Errno::BUSY => "another program holds its PMU",
        Errno::MFILE | Errno::NFILE => "too many files are open; raise `ulimit -n`",
        other => return write!(out, "perf_event_open fails with error {}", other.raw_os_error()),
    })
}
