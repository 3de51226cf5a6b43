//! Encoding of event specifications into `perf_event_attr`.

use super::fake_sysfs::*;
use super::*;
use callmon_events::kernel::{EXCLUDE_KERNEL, EXCLUDE_USER, USER_ONLY};
use callmon_events::{Cause, Kind};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rustix::io::Errno;

fn encode_event(machine: &FakeSysfs, item: &str) -> Vec<(u32, u64, u64)> {
    machine.resolve_attributes(item).iter().map(|it| (it.pmu, it.config[0], it.config[1])).collect()
}

fn resolve_names(machine: &FakeSysfs, list: &str) -> String {
    let events = machine.resolve(list).unwrap();
    events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_perf_syntax_is_encoded() {
    let sandbox = Sandbox::new();
    let x4 = FakeSysfs::new(&sandbox).with_x4();
    let threshold = 200 << 5 | 2 << 3 | 1 << 2;
    for (item, expected) in [
        ("cycles", (0, 0, 0)),
        ("branches:u", (0, 4, 0)),
        ("L1-dcache-load-misses", (3, 0x1_0000, 0)),
        ("dTLB-stores", (3, 0x103, 0)),
        ("software/config=6/", (1, 6, 0)),
        ("r8165", (4, 0x8165, 0)),
        ("BR_MIS_PRED_RETIRED", (X4, 0x22, 0)),
        ("L3D_CACHE_LMISS_RD", (X4, 0x400b, 0)),
        ("stall_backend_l1d", (X4, 0x8165, 0)),
        ("armv9_cortex_x4/br_retired/", (X4, 0x21, 0)),
        ("armv9_cortex_x4/event=0x21,long/", (X4, 0x21, 1)),
        ("cpu/r21/", (X4, 0x21, 0)),
        ("stall_slot/threshold=200,threshold_compare=2,threshold_count/", (X4, 0x3f, threshold)),
    ] {
        assert_eq!(encode_event(&x4, item), [expected], "{item}");
    }
    assert_eq!(resolve_names(&x4, "{cs, cpu/event=1,name=a/},cs,r1:k"), "cs a r1:k");
    let flags = |item| x4.resolve_attributes(item)[0].flags & (EXCLUDE_USER | EXCLUDE_KERNEL);
    assert_eq!(["r1", "r1:k", "cpu/r1/uk"].map(flags), [EXCLUDE_KERNEL, EXCLUDE_USER, 0]);
}

#[test]
fn a_field_may_span_two_bit_ranges() {
    let sandbox = Sandbox::new();
    let amd = FakeSysfs::new(&sandbox);
    amd.write("cpu", "type", 4);
    amd.write("cpu", "format/event", "config:0-7,32-35");
    amd.write("cpu", "format/umask", "config:8-15");
    assert_eq!(encode_event(&amd, "cpu/event=0x1c2,umask=3/"), [(4, 0x1_0000_03c2, 0)]);
    assert_eq!(amd.resolve("topdown").unwrap_err(), Cause::NotArm);
    assert_eq!(resolve_names(&amd, "branches"), "branch-misses branch-instructions instructions");
}

#[test]
fn unsupported_events_are_rejected_with_a_reason() {
    let sandbox = Sandbox::new();
    let machine = FakeSysfs::new(&sandbox);
    assert_eq!(machine.resolve("BR_RETIRED").unwrap_err(), Cause::NoPmu);
    let machine = machine.with_x4().with_a520();
    for (item, substring) in [
        ("LL_CACHE_RD", "does not implement"),
        ("armv9_cortex_x4/stall_slot,threshold=256/", "threshold_max of 255"),
        ("armv9_cortex_a520/stall_slot,threshold=1/", "FEAT_PMUv3_TH"),
        ("armv9_cortex_x4/event=0x10000/", "only 16 bits"),
        ("armv9_cortex_x4/event=two/", "takes a number"),
        ("armv9_cortex_x4/umask=1/", "no event or term `umask`"),
        ("armv9_cortex_x4/event=1", "end with a slash"),
        ("arm_dsu_0/cycles/", "no DSU"),
        ("cycles:z", "modifiers"),
        (&(1..40).map(|number| format!("r{number},")).collect::<String>(), "at most 32"),
    ] {
        let message = machine.resolve(item).unwrap_err().to_string();
        assert!(message.contains(substring), "{item}: {message}");
    }
}

#[test]
fn mixed_cores_get_one_counter_for_each_type() {
    let sandbox = Sandbox::new();
    let machine = FakeSysfs::new(&sandbox).with_x4().with_a520();
    assert_eq!(encode_event(&machine, "instructions"), [(X4, 8, 0), (A520, 8, 0)]);
    assert_eq!(encode_event(&machine, "r21"), [(X4, 0x21, 0), (A520, 0x21, 0)]);
    let events = machine.resolve("cpu-slots,L3D_CACHE_LMISS_RD").unwrap();
    assert_eq!(events[0].counters.iter().map(|it| it.weight).collect::<Vec<_>>(), [10, 3]);
    assert_eq!([events[0].is_partial, events[1].is_partial], [false, true]);
}

#[test]
fn direct_reads_are_requested_only_where_they_are_safe() {
    let resolve_direct = |machine: &FakeSysfs, is_allowed| {
        let mut resolver = machine.create_resolver(false);
        resolver.allows_arm_reads = is_allowed;
        let counter = resolve(&resolver, "BR_RETIRED").unwrap()[0].counters[0];
        (counter.is_direct, counter.attributes.config[1])
    };
    let sandbox = Sandbox::new();
    let machine = FakeSysfs::new(&sandbox).with_x4();
    assert_eq!(
        [resolve_direct(&machine, true), resolve_direct(&machine, false)],
        [(true, 2), (false, 0)]
    );
    assert_eq!(resolve_direct(&machine.with_a520(), true), (false, 0));
}

#[test]
fn presets_select_the_available_events() {
    let sandbox = Sandbox::new();
    let machine = FakeSysfs::new(&sandbox).with_x4();
    assert_eq!(
        resolve_names(&machine, "ipc,branches"),
        "instructions cycles BR_MIS_PRED_RETIRED BR_RETIRED"
    );
    assert_eq!(
        resolve_names(&machine, "topdown"),
        "STALL_SLOT_FRONTEND cpu-slots STALL_SLOT_BACKEND STALL_SLOT OP_RETIRED OP_SPEC"
    );
    let cache = resolve_names(&machine, "cache");
    assert!(cache.contains("L2D_CACHE_REFILL") && !cache.contains("L3D"), "{cache}");
    machine.write("armv9_cortex_x4", "caps/slots", "0x00000000");
    assert_eq!(machine.resolve("topdown").unwrap_err(), Cause::NoSlots);
}

#[test]
fn each_dsu_is_opened_once_on_its_own_cpu_with_nothing_excluded() {
    let sandbox = Sandbox::new();
    let events = [("l3d_cache", 0x2b)];
    let machine =
        FakeSysfs::new(&sandbox).with_x4().with_dsu(0, 20, 0, &events).with_dsu(1, 21, 4, &events);
    let mut found = resolve(&machine.create_resolver(true), "arm_dsu/l3d_cache/").unwrap();
    found.sort_by_key(|event| event.name);
    let summaries = found.iter().map(|event| {
        let it = event.counters[0].attributes;
        (&*event.name, event.kind, &*event.cpus, it.pmu, it.config[0], it.flags, it.period)
    });
    assert_eq!(
        summaries.collect::<Vec<_>>(),
        [
            ("arm_dsu_0/l3d_cache/", Kind::System, "0", 20, 0x2b, 0, 0),
            ("arm_dsu_1/l3d_cache/", Kind::System, "4", 21, 0x2b, 0, 0)
        ]
    );
}

#[test]
fn an_unprivileged_user_gets_context_switches() {
    let sandbox = Sandbox::new();
    let machine = FakeSysfs::new(&sandbox);
    let mut resolver = machine.create_resolver(false);
    resolver.probe = |it, _| if it.flags == USER_ONLY { Ok(()) } else { Err(Errno::ACCESS) };
    assert_eq!(resolve(&resolver, "cs").unwrap()[0].kind, Kind::Switches);
    let message = resolve(&resolver, "migrations").unwrap_err().to_string();
    assert!(message.contains("perf_event_paranoid"), "{message}");
}

/// The PMUs have the software PMU's type, so their "cycles" are page faults.
#[test]
fn the_runtime_adds_up_the_types_of_core() {
    let sandbox = build_program("costs");
    let events = [("cpu_cycles", 2), ("inst_retired", 5)];
    let machine = FakeSysfs::new(&sandbox).with_core("armv9_big", 1, "0", 10, &events);
    let machine = machine.with_core("armv9_little", 1, "1", 3, &events);
    let mut record = sandbox.create_command(CALLMON);
    record.args(["record", "-o", "run", "-e", "ipc,cpu-slots", "./costs"]);
    run_checked(record.env("CALLMON_SYSFS", &machine.0));
    let flat = sandbox.run_json_report(&["flat", "run"]);
    assert_count(&flat, "touch", "cycles", 10_000..=10_002);
    assert_count(&flat, "touch", "cpu-slots", 65_000..=65_013);
    assert_eq!(get_function_row(&flat, "touch")["metrics"]["ipc"], 1.0);
}

#[test]
fn any_text_gives_events_or_a_message() {
    let sandbox = Sandbox::new();
    let machine = FakeSysfs::new(&sandbox).with_x4();
    let pieces =
        "(cpu|cycles|r|0x|event|name|period|threshold|config1|ipc|[/,=:{}.ué0-9]|\\PC){0,12}";
    let config =
        Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() };
    let resolver = machine.create_resolver(true);
    let check = |list: String| {
        match resolve(&resolver, &list) {
            Ok(events) => {
                prop_assert!(events.iter().all(|it| !it.counters.is_empty() && !it.name.is_empty()))
            }
            Err(cause) => prop_assert!(!cause.to_string().is_empty()),
        }
        Ok(())
    };
    TestRunner::new(config).run(&pieces, check).unwrap();
}
