//! Exact results on a synthetic program, in which function `n` occupies `100 * n..100 * (n + 1)`.

use super::*;
use std::rc::Rc;

const MODULE: ModuleId = ModuleId(0);

/// Function 0 calls function 1. Each pair is a conditional tail jump.
struct Program(&'static [(u64, u64)]);

fn build_target(function: u64) -> Target {
    Target { functions: vec![(MODULE, 100 * function)], ..Target::default() }
}

impl ControlFlow for Program {
    fn find_function(&self, (module, address): CodeAddress) -> Option<CodeAddress> {
        Some((module, address / 100 * 100))
    }

    fn find_call_target(&self, _: CodeAddress) -> Option<Target> {
        Some(build_target(1))
    }

    fn find_exits(&self, (module, address): CodeAddress) -> Rc<FunctionExits> {
        let jumps = self.0.iter().filter(|jump| 100 * jump.0 == address);
        let tail_jumps = jumps
            .map(|jump| TailJump { site: (module, address + 50), target: build_target(jump.1) });
        Rc::new(FunctionExits {
            tail_jumps: tail_jumps.collect(),
            has_return: true,
            has_hook: true,
        })
    }

    fn is_address_taken(&self, _: CodeAddress) -> bool {
        true
    }
}

/// `counts` starts with function 1. The last function has 100 samples.
fn recover_profile(program: &Program, counts: &[u64]) -> RawProfile {
    let (mut raw, thread) = (RawProfile::default(), ThreadId(0));
    let caller = raw.locations.push(RawLocation::Code { module: MODULE, address: 50 });
    let mut site = caller;
    for (function, &calls) in (1..).zip(counts) {
        site =
            raw.locations.push(RawLocation::Code { module: MODULE, address: 100 * function + 4 });
        raw.data.arcs.push(CallArc::new(thread, Some(caller), site, calls));
    }
    let parent = Some(raw.data.stacks.push(StackNode { parent: None, location: caller }));
    let stack = raw.data.stacks.push(StackNode { parent, location: site });
    raw.data.costs.push(StackSample { samples: 100, ..StackSample::new(thread, stack, 1000) });
    recover(&mut raw, program);
    raw
}

fn get_function(raw: &RawProfile, site: LocationId) -> u64 {
    raw.locations[site].get_address().unwrap().1 / 100
}

/// Caller, callee, calls and ambiguous calls.
fn list_arcs(raw: &RawProfile) -> Vec<[u64; 4]> {
    let describe = |arc: &CallArc| {
        [
            get_function(raw, arc.caller.unwrap()),
            get_function(raw, arc.callee),
            arc.calls,
            arc.ambiguous_calls,
        ]
    };
    raw.data.arcs.iter().map(describe).collect()
}

#[test]
fn alternative_chains_divide_calls_and_time() {
    let raw = recover_profile(&Program(&[(1, 2), (1, 3), (2, 4), (3, 4)]), &[40, 30, 10, 20]);
    assert_eq!(
        list_arcs(&raw),
        [[0, 1, 40, 0], [1, 2, 30, 0], [1, 3, 10, 0], [2, 4, 15, 15], [3, 4, 5, 5]]
    );
    let describe = |cost: &StackSample| {
        let parent = raw.data.stacks[cost.stack].parent.unwrap();
        [get_function(&raw, raw.data.stacks[parent].location), cost.samples, cost.self_ns]
    };
    assert_eq!(
        raw.data.costs.iter().map(describe).collect::<Vec<_>>(),
        [[2, 75, 750], [3, 25, 250]]
    );
    assert!(raw.metadata.diagnostics.contains(&Diagnostic::TailCallsAmbiguous));
}

#[test]
fn a_cycle_conserves_calls() {
    let raw = recover_profile(&Program(&[(1, 2), (2, 1)]), &[51, 50]);
    assert_eq!(list_arcs(&raw), [[2, 1, 50, 50], [0, 1, 1, 0], [1, 2, 50, 0]]);
}
