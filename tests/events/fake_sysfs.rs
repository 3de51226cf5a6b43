//! sysfs trees with the files that `arm_pmuv3.c` and `arm_dsu_pmu.c` make.

use crate::harness::Sandbox;
use callmon_events::kernel::Attributes;
use callmon_events::sysfs::Sysfs;
use callmon_events::{Cause, Event, Resolver};
use std::fs;

pub const X4: u32 = 10;
pub const A520: u32 = 11;

pub const COMMON_EVENTS: [(&str, u32); 15] = [
    ("l1d_cache_refill", 0x03),
    ("l1d_cache", 0x04),
    ("inst_retired", 0x08),
    ("cpu_cycles", 0x11),
    ("l2d_cache", 0x16),
    ("l2d_cache_refill", 0x17),
    ("br_retired", 0x21),
    ("br_mis_pred_retired", 0x22),
    ("stall_frontend", 0x23),
    ("stall_backend", 0x24),
    ("op_retired", 0x3a),
    ("op_spec", 0x3b),
    ("stall_slot_backend", 0x3d),
    ("stall_slot_frontend", 0x3e),
    ("stall_slot", 0x3f),
];

pub struct FakeSysfs(pub String);

impl FakeSysfs {
    pub fn new(sandbox: &Sandbox) -> Self {
        let machine = Self(sandbox.get_path("sys").to_str().unwrap().to_owned());
        machine.write("software", "type", 1);
        machine
    }

    pub fn write(&self, pmu: &str, file: &str, line: impl std::fmt::Display) {
        let path =
            std::path::Path::new(&self.0).join("bus/event_source/devices").join(pmu).join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{line}\n")).unwrap();
    }

    fn add_events(&self, pmu: &str, events: &[(&str, u32)]) {
        for (name, number) in events {
            self.write(pmu, &format!("events/{name}"), format!("event={number:#06x}"));
        }
    }

    pub fn with_core(
        self,
        name: &str,
        number: u32,
        cpus: &str,
        slots: u32,
        events: &[(&str, u32)],
    ) -> Self {
        self.write(name, "type", number);
        self.write(name, "cpus", cpus);
        self.write(name, "caps/slots", format!("{slots:#010x}"));
        self.write(name, "caps/threshold_max", "0x00000000");
        for (term, bits) in [
            ("event", "config:0-15"),
            ("long", "config1:0"),
            ("rdpmc", "config1:1"),
            ("threshold_count", "config1:2"),
            ("threshold_compare", "config1:3-4"),
            ("threshold", "config1:5-16"),
        ] {
            self.write(name, &format!("format/{term}"), bits);
        }
        self.add_events(name, events);
        self
    }

    pub fn with_x4(self) -> Self {
        let machine = self.with_core("armv9_cortex_x4", X4, "7", 10, &COMMON_EVENTS);
        machine.add_events("armv9_cortex_x4", &[("l3d_cache_lmiss_rd", 0x400b)]);
        machine.write("armv9_cortex_x4", "caps/threshold_max", "0x000000ff");
        machine
    }

    pub fn with_a520(self) -> Self {
        self.with_core("armv9_cortex_a520", A520, "0-3", 3, &COMMON_EVENTS)
    }

    pub fn with_dsu(self, index: u32, number: u32, cpu: u32, events: &[(&str, u32)]) -> Self {
        let name = format!("arm_dsu_{index}");
        self.write(&name, "type", number);
        self.write(&name, "cpumask", cpu);
        self.write(&name, "associated_cpus", format!("{cpu}-{}", cpu + 3));
        self.write(&name, "format/event", "config:0-31");
        self.add_events(&name, events);
        self
    }

    /// With a kernel that accepts every event.
    pub fn create_resolver(&self, is_sampled: bool) -> Resolver<'_> {
        let mut resolver = Resolver::new(Sysfs(&self.0), is_sampled);
        resolver.probe = |_, _| Ok(());
        resolver.allows_arm_reads = false;
        resolver
    }

    pub fn resolve(&self, list: &str) -> Result<Vec<Event>, Cause> {
        resolve(&self.create_resolver(false), list)
    }

    /// The counters of one event.
    #[track_caller]
    pub fn resolve_attributes(&self, item: &str) -> Vec<Attributes> {
        let [event] = &self.resolve(item).unwrap()[..] else { panic!("{item} is not one event") };
        event.counters.iter().map(|counter| counter.attributes).collect()
    }
}

pub fn resolve(resolver: &Resolver<'_>, list: &str) -> Result<Vec<Event>, Cause> {
    let mut events = Vec::new();
    resolver.resolve(list, |event| events.push(event)).map_err(|error| error.cause)?;
    Ok(events)
}
