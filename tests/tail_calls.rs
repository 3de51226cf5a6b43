//! Callers and stacks in programs that make tail calls.

use crate::harness::{Sandbox, get_edge_row, get_function_row, get_runtime_directory, get_seconds};

/// Builds `./program` and its library.
pub fn build_program(sandbox: &Sandbox, compiler: &[&str], flags: &[&str]) {
    let common = [&compiler[1..], &["-O2", "-g", "-w", "-pg"], flags].concat();
    let library_flags = [&common[..], &["-shared", "-fPIC"]].concat();
    let library =
        sandbox.compile(compiler[0], "tail_calls/library.c", "libtail.so", &library_flags);
    let program_flags = [&common[..], &[library.to_str().unwrap()]].concat();
    sandbox.compile(compiler[0], "tail_calls/chains.c", "program", &program_flags);
}

/// Checks the profile in `run`.
pub fn assert_true_callers(sandbox: &Sandbox, context: &str) {
    let graph = sandbox.run_json_report(&["graph", "run"]);
    for (caller, callee, calls) in [
        ("main", "outer", 7),
        ("outer", "middle", 7),
        ("middle", "leaf", 7),
        ("dispatch", "first_handler", 4),
        ("dispatch", "second_handler", 3),
        ("main", "method", 7),
        ("method", "method_body", 7),
        ("validate", "report_error", 1),
        ("call_library", "library_entry", 7),
        ("library_entry", "library_leaf", 7),
    ] {
        let callers = get_function_row(&graph, callee)["callers"].as_array().unwrap();
        assert_eq!(callers.len(), 1, "{context}: {callee}: {callers:#?}");
        assert_eq!(get_edge_row(&graph, caller, callee)["calls"], calls, "{context}: {callee}");
    }
    assert!(!graph.to_string().contains("ambiguous"), "{context}");
    let [outer, leaf] =
        ["outer", "leaf"].map(|name| get_seconds(get_function_row(&graph, name), "total"));
    assert!(leaf > 0.0 && outer >= leaf, "{context}: {outer} {leaf}");
}

#[test]
fn sampled_profiles_have_true_callers() {
    for compiler in [&["gcc"][..], &["gcc", "-mfentry", "-fno-plt", "-fcf-protection"], &["clang"]]
    {
        let sandbox = Sandbox::new();
        build_program(&sandbox, compiler, &[]);
        sandbox.run_callmon(&["record", "-o", "run", "./program"]);
        assert_true_callers(&sandbox, &compiler.join(" "));
    }
}

#[test]
fn timed_calls_include_their_tail_calls() {
    let (sandbox, library) = (Sandbox::new(), get_runtime_directory().join("lib/libcallmon.so"));
    let search_path = format!("-Wl,-rpath,{}", library.parent().unwrap().display());
    let flags = ["-mfentry", "-minstrument-return=call", library.to_str().unwrap(), &search_path];
    build_program(&sandbox, &["gcc"], &flags);
    for mode in ["timed", "trace"] {
        sandbox.run_callmon(&["record", "--force", "--mode", mode, "-o", "run", "./program"]);
        assert_true_callers(&sandbox, mode);
        let flat = sandbox.run_json_report(&["flat", "run"]);
        let [outer, leaf] =
            ["outer", "leaf"].map(|name| get_seconds(get_function_row(&flat, name), "max"));
        assert!(outer >= leaf, "{mode}: {outer} {leaf}");
    }
}
