//! The assembly fast paths of the hooks record the same calls as the general paths in Rust.

use crate::harness::program::TestProgram;
use std::collections::BTreeMap;

const HOOK_FLAGS: [&str; 2] = ["-finstrument-functions", "-pg -mfentry -minstrument-return=call"];

type CallCounts = BTreeMap<String, u64>;

/// Records the program, and returns the calls of each edge below `main`.
fn record_edges(program: &TestProgram, options: &str) -> CallCounts {
    program.record("run_all", options);
    let (graph, mut edges) =
        (program.sandbox.run_json_report(&["graph", "run"]), CallCounts::new());
    let callees = graph["functions"].as_array().unwrap().iter().filter(|row| row["name"] != "main");
    for callee in callees {
        for caller in callee["callers"].as_array().unwrap() {
            let name = [caller, callee].map(|row| row["name"].as_str().unwrap()).join(";");
            edges.extend(caller["calls"].as_u64().map(|call_count| (name, call_count)));
        }
    }
    edges
}

/// Records the program, and returns the calls of each calling context.
fn record_tree(program: &TestProgram, options: &str) -> CallCounts {
    program.record("run_all", options);
    let (tree, mut stack) = (program.sandbox.run_json_report(&["tree", "run"]), Vec::new());
    let nodes = tree["nodes"].as_array().unwrap().iter();
    nodes
        .map(|node| {
            stack.truncate(node["depth"].as_u64().unwrap() as usize);
            stack.push(node["name"].as_str().unwrap());
            (stack.join(";"), node["calls"].as_u64().unwrap())
        })
        .collect()
}

#[test]
fn sampled_mode_counts_the_same_edges_with_start_at() {
    for hook_flags in HOOK_FLAGS {
        let program = TestProgram::compile_linked("accuracy/call_graph.c", hook_flags, "");
        let expected = record_edges(&program, "");
        assert_eq!((expected["fibonacci;fibonacci"], expected["call_leaf;leaf"]), (1972, 5000));
        for options in ["--start-at=main", "--mode=timed", "--mode=timed --method=summary"] {
            assert_eq!(record_edges(&program, options), expected, "{hook_flags} {options}");
        }
    }
}

#[test]
fn timed_mode_builds_the_same_tree_with_every_timebase() {
    for hook_flags in HOOK_FLAGS {
        let program = TestProgram::compile_linked("accuracy/call_graph.c", hook_flags, "");
        let expected = record_tree(&program, "--mode=timed --timebase=nanoseconds");
        assert_eq!(expected["main;run_all;call_leaf;leaf"], 5000);
        for options in [
            "--mode=timed --timebase=cycles",
            "--mode=timed --timebase=ticks",
            "--mode=trace --timebase=cycles",
            "--mode=timed --start-at=main",
        ] {
            assert_eq!(record_tree(&program, options), expected, "{hook_flags} {options}");
        }
    }
}
