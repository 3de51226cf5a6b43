//! The events that have a name on every machine, and those that Arm's architecture names.

use crate::kernel::{CACHE, HARDWARE, SOFTWARE};

/// The canonical name comes first in `names`.
pub struct Generic {
    pub names: &'static [&'static str],
    pub pmu: u32,
    pub config: u64,
    /// What Linux counts for it on an Arm core.
    pub on_arm: Option<&'static str>,
}

const fn software(config: u64, names: &'static [&'static str]) -> Generic {
    Generic { names, pmu: SOFTWARE, config, on_arm: None }
}

const fn hardware(config: u64, names: &'static [&'static str], on_arm: &'static str) -> Generic {
    Generic { names, pmu: HARDWARE, config, on_arm: Some(on_arm) }
}

pub const CPU_CLOCK: u64 = 0;
pub const TASK_CLOCK: u64 = 1;
pub const CONTEXT_SWITCHES: u64 = 3;
pub const MIGRATIONS: u64 = 4;
pub const CGROUP_SWITCHES: u64 = 11;

pub const GENERIC: &[Generic] = &[
    software(TASK_CLOCK, &["task-clock"]),
    software(CPU_CLOCK, &["cpu-clock"]),
    software(2, &["page-faults", "faults"]),
    software(5, &["minor-faults"]),
    software(6, &["major-faults"]),
    software(CONTEXT_SWITCHES, &["context-switches", "cs"]),
    software(MIGRATIONS, &["cpu-migrations", "migrations"]),
    software(CGROUP_SWITCHES, &["cgroup-switches"]),
    software(7, &["alignment-faults"]),
    software(8, &["emulation-faults"]),
    hardware(0, &["cycles", "cpu-cycles"], "CPU_CYCLES"),
    hardware(1, &["instructions"], "INST_RETIRED"),
    hardware(2, &["cache-references"], "L1D_CACHE"),
    hardware(3, &["cache-misses"], "L1D_CACHE_REFILL"),
    // perf also calls it `branches`, which is a preset here. With a modifier, that is the event.
    hardware(4, &["branch-instructions", "branches"], "BR_RETIRED"),
    hardware(5, &["branch-misses"], "BR_MIS_PRED"),
    hardware(6, &["bus-cycles"], "BUS_CYCLES"),
    hardware(7, &["stalled-cycles-frontend", "idle-cycles-frontend"], "STALL_FRONTEND"),
    hardware(8, &["stalled-cycles-backend", "idle-cycles-backend"], "STALL_BACKEND"),
    Generic { names: &["ref-cycles"], pmu: HARDWARE, config: 9, on_arm: None },
];

/// Cycles times the width of the core that ran them. Arm has no counter for it.
pub const SLOTS: &str = "cpu-slots";

pub const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
/// For each operation, its accesses and its misses.
pub const CACHE_RESULTS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

pub fn find_generic_event(name: &str) -> Option<&'static Generic> {
    GENERIC.iter().find(|event| event.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

/// A name such as `L1-dcache-load-misses`.
pub fn parse_cache_event(name: &str) -> Option<Generic> {
    let (cache, rest) = CACHES.iter().zip(0..).find_map(|(cache, number)| {
        let (start, rest) = name.split_at_checked(cache.len())?;
        start.eq_ignore_ascii_case(cache).then_some((number, rest.strip_prefix('-')?))
    })?;
    let position = CACHE_RESULTS.as_flattened().iter().position(|end| *end == rest)? as u64;
    let config = cache | (position / 2) << 8 | (position % 2) << 16;
    Some(Generic { names: &[], pmu: CACHE, config, on_arm: None })
}

pub fn find_arm_event(name: &str) -> Option<u64> {
    ARM.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, number)| number)
}

/// Whether a core advertises the event, in which case sysfs lists it.
pub fn is_discoverable(arm_number: u64) -> bool {
    matches!(arm_number, 0..0x40 | 0x4000..0x4040)
}

/// Whether two names refer to one event on every machine, with or without `:u`.
pub fn is_same_event(first: &str, second: &str) -> bool {
    fn canonicalize(name: &str) -> &str {
        let name = name.strip_suffix(":u").unwrap_or(name);
        find_generic_event(name).map_or(name, |event| match event.on_arm {
            Some(on_arm) if !event.names[0].starts_with("cache") => on_arm,
            _ => event.names[0],
        })
    }
    canonicalize(first).eq_ignore_ascii_case(canonicalize(second))
}

/// Any other event that a core lists in sysfs is found there.
pub const ARM: &[(&str, u64)] = &[
    ("L1I_CACHE_REFILL", 0x01),
    ("L1I_TLB_REFILL", 0x02),
    ("L1D_CACHE_REFILL", 0x03),
    ("L1D_CACHE", 0x04),
    ("L1D_TLB_REFILL", 0x05),
    ("INST_RETIRED", 0x08),
    ("PC_WRITE_RETIRED", 0x0c),
    ("BR_MIS_PRED", 0x10),
    ("CPU_CYCLES", 0x11),
    ("BR_PRED", 0x12),
    ("MEM_ACCESS", 0x13),
    ("L1I_CACHE", 0x14),
    ("L1D_CACHE_WB", 0x15),
    ("L2D_CACHE", 0x16),
    ("L2D_CACHE_REFILL", 0x17),
    ("L2D_CACHE_WB", 0x18),
    ("BUS_ACCESS", 0x19),
    ("MEMORY_ERROR", 0x1a),
    ("INST_SPEC", 0x1b),
    ("BUS_CYCLES", 0x1d),
    ("L2D_CACHE_ALLOCATE", 0x20),
    ("BR_RETIRED", 0x21),
    ("BR_MIS_PRED_RETIRED", 0x22),
    ("STALL_FRONTEND", 0x23),
    ("STALL_BACKEND", 0x24),
    ("L1D_TLB", 0x25),
    ("L1I_TLB", 0x26),
    ("L2I_CACHE", 0x27),
    ("L2I_CACHE_REFILL", 0x28),
    ("L3D_CACHE_ALLOCATE", 0x29),
    ("L3D_CACHE_REFILL", 0x2a),
    ("L3D_CACHE", 0x2b),
    ("L3D_CACHE_WB", 0x2c),
    ("L2D_TLB_REFILL", 0x2d),
    ("L2D_TLB", 0x2f),
    ("LL_CACHE", 0x32),
    ("LL_CACHE_MISS", 0x33),
    ("DTLB_WALK", 0x34),
    ("ITLB_WALK", 0x35),
    ("LL_CACHE_RD", 0x36),
    ("LL_CACHE_MISS_RD", 0x37),
    ("L1D_CACHE_LMISS_RD", 0x39),
    ("OP_RETIRED", 0x3a),
    ("OP_SPEC", 0x3b),
    ("STALL", 0x3c),
    ("STALL_SLOT_BACKEND", 0x3d),
    ("STALL_SLOT_FRONTEND", 0x3e),
    ("STALL_SLOT", 0x3f),
    ("CNT_CYCLES", 0x4004),
    ("STALL_BACKEND_MEM", 0x4005),
    ("L1I_CACHE_LMISS", 0x4006),
    ("L2D_CACHE_LMISS_RD", 0x4009),
    ("L3D_CACHE_LMISS_RD", 0x400b),
    ("STALL_FRONTEND_MEMBOUND", 0x8158),
    ("STALL_FRONTEND_L1I", 0x8159),
    ("STALL_FRONTEND_MEM", 0x815b),
    ("STALL_FRONTEND_TLB", 0x815c),
    ("STALL_FRONTEND_CPUBOUND", 0x8160),
    ("STALL_FRONTEND_FLOW", 0x8161),
    ("STALL_FRONTEND_FLUSH", 0x8162),
    ("STALL_BACKEND_MEMBOUND", 0x8164),
    ("STALL_BACKEND_L1D", 0x8165),
    ("STALL_BACKEND_TLB", 0x8167),
    ("STALL_BACKEND_ST", 0x8168),
    ("STALL_BACKEND_CPUBOUND", 0x816a),
    ("STALL_BACKEND_BUSY", 0x816b),
    ("STALL_BACKEND_RENAME", 0x816d),
];
