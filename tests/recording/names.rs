use super::{compile_workload, record_case};
use crate::harness::{
    Sandbox, assert_note, count_calls, get_edge_row, get_function_row, get_seconds, run_checked,
};

fn record_graph(sandbox: &Sandbox, mode: &str) -> serde_json::Value {
    sandbox.run_callmon(&["record", "--mode", mode, "./program"]);
    sandbox.run_json_report(&["graph"])
}

#[test]
fn clones_and_split_parts_count_once_under_their_function() {
    let sandbox = Sandbox::new();
    for (hooks, mode) in
        [(&["-pg"][..], "sampled"), (&["-pg", "-fno-optimize-sibling-calls"], "sampled")]
    {
        sandbox.compile(
            "gcc",
            "recording/clones.c",
            "program",
            &[&["-O2", "-fipa-cp-clone"], hooks].concat(),
        );
        let symbols = run_checked(sandbox.create_command("nm").arg("program"));
        assert!(
            symbols.contains("checked.part.0") && symbols.contains("scaled.constprop"),
            "{symbols}"
        );
        let graph = record_graph(&sandbox, mode);
        assert_eq!(
            [count_calls(&graph, "checked"), count_calls(&graph, "scaled")],
            [24, 5],
            "{hooks:?}"
        );
        assert_eq!(get_edge_row(&graph, "direct", "checked")["calls"], 14);
    }
}

#[test]
fn inlined_functions_have_their_true_callers() {
    let (inline_parent, middle, leaf) =
        ("shapes::host()", "shapes::Box::middle()", "shapes::Box::leaf()");
    for (compiler, mode) in [("g++", "sampled"), ("clang++", "sampled"), ("g++", "timed")] {
        let sandbox = Sandbox::new();
        sandbox.compile(
            compiler,
            "recording/inlined.cpp",
            "program",
            &["-O2", "-g", "-w", "-finstrument-functions"],
        );
        let graph = record_graph(&sandbox, mode);
        let found = [(inline_parent, middle), (middle, leaf), (leaf, "shapes::outside()")]
            .map(|(a, b)| get_edge_row(&graph, a, b)["calls"].as_u64());
        assert_eq!(found, [Some(3), Some(6), Some(6)], "{compiler} {mode}");
        assert!(get_seconds(get_function_row(&graph, leaf), "total") > 0.02);
    }
}

#[test]
fn other_inlined_frames_show_on_request_and_lines_in_annotate() {
    let sandbox = Sandbox::new();
    sandbox.compile("g++", "recording/inlined.cpp", "program", &["-O2", "-g", "-w", "-pg"]);
    assert!(!record_graph(&sandbox, "sampled").to_string().contains("leaf"));
    assert!(
        sandbox
            .run_callmon(&["flame", "--folded", "--inline"])
            .contains("shapes::host();shapes::Box::middle();shapes::Box::leaf()")
    );
    let listing = sandbox.run_callmon(&["annotate"]);
    assert!(
        listing.contains("BURN_MS(10); outside(); }    -> 6 × shapes::outside()")
            && listing.contains("Hottest addresses"),
        "{listing}"
    );
    let hottest = |unit| {
        sandbox.run_json_report(&["flat", "--by", unit])["functions"][0]["name"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert!(
        hottest("line").ends_with("inlined.cpp:6 (shapes::host())")
            && hottest("file").ends_with("inlined.cpp")
    );
    assert_eq!([hottest("module"), hottest("class")], ["program", "shapes"]);
}

#[test]
fn both_kinds_of_hook_together_count_each_call_once() {
    let sandbox = compile_workload(&["-pg", "-finstrument-functions"]);
    for mode in ["sampled", "timed"] {
        assert_eq!(
            count_calls(&record_case(&sandbox, "few_calls", &["--mode", mode]), "tiny"),
            100,
            "{mode}"
        );
    }
}

#[test]
fn fortran_names_are_demangled() {
    let sandbox = Sandbox::new();
    sandbox.compile("gfortran", "recording/module.f90", "program", &["-pg"]);
    let graph = record_graph(&sandbox, "sampled");
    assert_eq!(
        (
            &get_edge_row(&graph, "solve", "grid::relax")["calls"],
            &get_edge_row(&graph, "MAIN", "solve")["calls"]
        ),
        (&6.into(), &1.into())
    );
}

#[test]
fn a_run_keeps_its_names_when_the_binary_is_rebuilt_or_overwritten() {
    let archive = crate::harness::get_runtime_directory().join("lib/libcallmon.a");
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let sandbox = compile_workload(&["-pg", build_id, archive.to_str().unwrap()]);
        sandbox.run_callmon(&["record", "-q", "-o", "launched", "./work", "few_calls"]);
        run_checked(sandbox.create_command("./work").arg("few_calls").env("CALLMON_OUT", "alone"));
        sandbox.compile("gcc", "recording/clones.c", "other", &["-pg", build_id]);
        std::fs::write(sandbox.get_path("work"), std::fs::read(sandbox.get_path("other")).unwrap())
            .unwrap();
        assert_eq!(
            count_calls(&sandbox.run_json_report(&["flat", "launched", "alone"]), "tiny"),
            200,
            "{build_id}"
        );
    }
}

#[test]
fn a_run_keeps_its_lines_when_the_binary_is_stripped_or_overwritten() {
    for change in ["strip work", "cp /bin/true work", "strip -o bare work; mv bare work"] {
        let sandbox = compile_workload(&["-pg", "-g", "-Wl,--build-id"]);
        record_case(&sandbox, "few_calls", &[]);
        let lines = || sandbox.run_callmon(&["annotate", "few_calls", "--format", "csv"]);
        let before = lines();
        assert!(before.contains("work.c"), "{before}");
        run_checked(sandbox.create_command("sh").args(["-ec", change]));
        assert_eq!(lines(), before, "{change}");
    }
}

#[test]
fn separate_debug_files_are_found_by_link_and_by_build_id() {
    let sandbox = compile_workload(&["-pg", "-g", "-Wl,--build-id=0xabcdef0123"]);
    let shell = |script| run_checked(sandbox.create_command("sh").args(["-ec", script]));
    shell(
        "objcopy --only-keep-debug work work.debug; strip work; cp work bare; objcopy --add-gnu-debuglink=work.debug work",
    );
    assert_eq!(count_calls(&record_case(&sandbox, "few_calls", &[]), "tiny"), 100);
    shell(
        "mkdir -p debug/.build-id/ab; mv work.debug debug/.build-id/ab/cdef0123.debug; mv bare work",
    );
    assert_eq!(count_calls(&record_case(&sandbox, "few_calls", &[]), "tiny"), 0);
    assert_eq!(
        count_calls(
            &sandbox.run_json_report(&["flat", "few_calls", "--debug-dir", "debug"]),
            "tiny"
        ),
        100
    );
    shell("rm -r work few_calls/.callmon-objects");
    assert_note(&sandbox.run_json_report(&["flat", "few_calls"]), "missing or has been rebuilt");
}

#[test]
fn functions_named_like_the_start_up_code_stay_in_their_stacks() {
    let sandbox = Sandbox::new();
    for (hooks, mode) in
        [("-O1", "sampled"), ("-pg", "sampled"), ("-finstrument-functions", "timed")]
    {
        sandbox.compile("gcc", "recording/namesakes.c", "program", &["-w", "-pthread", hooks]);
        let graph = record_graph(&sandbox, mode);
        assert!(
            get_seconds(get_edge_row(&graph, "start_thread", "work"), "total") > 0.0,
            "{hooks}"
        );
        let folded = sandbox.run_callmon(&["flame", "--folded"]);
        let is_complete = |line: &str| line.starts_with("thread_start;start_thread;work");
        assert!(folded.lines().any(is_complete), "{hooks}: {folded}");
    }
}

#[test]
fn copies_of_one_build_are_one_module() {
    let sandbox = compile_workload(&["-pg", "-Wl,--build-id"]);
    std::fs::copy(sandbox.get_path("work"), sandbox.get_path("copy")).unwrap();
    sandbox.run_callmon(&["record", "-o", "run", "sh", "-c", "./work few_calls; ./copy few_calls"]);
    assert_eq!(get_function_row(&sandbox.run_json_report(&["flat", "run"]), "tiny")["calls"], 200);
}

#[test]
fn duplicate_and_folded_functions_have_qualified_names() {
    let sandbox = Sandbox::new();
    let source = crate::harness::get_repository_path("tests/programs/recording/duplicate.c");
    for (name, count) in [("alpha", 2), ("beta", 5), ("gamma", 5)] {
        let file = format!("{name}.c");
        let definitions =
            format!("#define ENTRY {name}_entry\n#define COUNT {count}\n#include {source:?}\n");
        std::fs::write(sandbox.get_path(&file), definitions).unwrap();
    }
    let main = "void alpha_entry(void), beta_entry(void);
        __attribute__((noipa)) int first(int x) { return x * 7; }
        __attribute__((noipa)) int second(int x) { return x * 7; }
        int main(void) { alpha_entry(); beta_entry(); return second(0); }";
    std::fs::write(sandbox.get_path("main.c"), main).unwrap();
    let flags = "-O1 -pg -ffunction-sections -fuse-ld=gold -Wl,--icf=all -o program";
    run_checked(
        sandbox
            .create_command("gcc")
            .args(flags.split(' '))
            .args(["main.c", "alpha.c", "beta.c", "gamma.c"]),
    );
    sandbox.run_callmon(&["record", "-o", "run", "./program"]);
    let names = ["helper [alpha.c]", "helper [beta.c]", "first [also second]"];
    let flat = sandbox.run_json_report(&["flat", "run"]);
    assert_eq!(names.map(|name| count_calls(&flat, name)), [2, 5, 1]);
    let diff = sandbox.run_callmon(&["diff", "run", "run", "--format", "json"]);
    assert!(names.iter().all(|name| diff.contains(name)), "{diff}");
}
