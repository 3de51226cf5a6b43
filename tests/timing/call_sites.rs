use super::{EXIT_HOOK_FLAGS, compile_linked, record_graph};
use crate::harness::{Sandbox, count_calls};
use callmon_format::{chunks::Chunks, records::kind};

fn count_tree_nodes(sandbox: &Sandbox) -> usize {
    sandbox.run_json_report(&["tree", "run"])["nodes"].as_array().unwrap().len()
}

#[test]
fn recursion_from_two_sites_stays_within_the_memory_limit() {
    for hooks in EXIT_HOOK_FLAGS {
        let sandbox = compile_linked("call_sites.c", hooks);
        let graph = record_graph(&sandbox, "binary_recursion", "--mode timed --memory 1");
        assert_eq!(count_calls(&graph, "branch"), (1 << 17) - 1);
        assert!(!graph["notes"].to_string().contains("paths not kept"), "{graph:#}");
    }
}

#[test]
fn a_tail_call_chain_does_not_grow_the_shadow_stack() {
    let sandbox = compile_linked("call_sites.c", &[EXIT_HOOK_FLAGS[1], &["-O2"]].concat());
    let graph = record_graph(&sandbox, "tail_chain", "--mode timed");
    assert_eq!(["ping", "pong"].map(|name| count_calls(&graph, name)), [1_000_000; 2]);
    assert!(count_tree_nodes(&sandbox) < 10);
}

#[test]
fn paths_and_context_insensitive_arcs_are_stored_by_call_site() {
    for hooks in EXIT_HOOK_FLAGS {
        let sandbox = compile_linked("call_sites.c", hooks);
        for (method, table) in [("detailed", kind::PATHS), ("summary", kind::ARCS)] {
            record_graph(&sandbox, "two_sites", &format!("--mode timed --method {method}"));
            let mut paths =
                sandbox.get_path("run").read_dir().unwrap().map(|file| file.unwrap().path());
            let profile = paths.find(|path| path.extension() == Some("callmon".as_ref())).unwrap();
            let bytes = std::fs::read(profile).unwrap();
            let chunks = Chunks::new(&bytes).filter(|chunk| chunk.header.kind == table);
            let entries: Vec<_> = chunks.flat_map(|chunk| chunk.read_entries()).collect();
            let [first, second] = [3, 5]
                .map(|calls| entries.iter().find(|entry| entry.get_value(0) == calls).unwrap().key);
            assert_eq!(first.location, second.location);
            assert!(first.caller.0 < second.caller.0, "{method}: {first:?} {second:?}");
        }
    }
}
