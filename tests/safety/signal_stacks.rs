//! Samples never run on the program's alternate signal stack, and its own handlers always do.

use super::assert_sampled;
use crate::harness::count_calls;
use crate::harness::program::TestProgram;

fn check_cases(cases: &[&str]) {
    let source = "safety/signal_stacks.c";
    for compile in [TestProgram::compile, TestProgram::compile_linked] {
        let program = compile(source, "-pg", "");
        for case in cases {
            let flat = program.record_transparently(case, "--rate=5000");
            assert_eq!(count_calls(&flat, "leaf"), 10, "{case}");
            assert_sampled(&flat);
        }
    }
}

#[test]
fn a_reused_or_unmapped_signal_stack_is_not_written() {
    check_cases(&["reused_stack", "reused_stack_with_handler"]);
}

#[test]
fn handlers_run_on_the_programs_signal_stack() {
    check_cases(&["handler_set_first", "handler_in_thread"]);
}

#[test]
fn handlers_on_a_signal_stack_can_nest_and_call_siglongjmp() {
    check_cases(&["nested_handlers", "jump_from_handler"]);
}

#[test]
fn a_handler_without_a_signal_stack_runs_on_the_threads_stack() {
    check_cases(&["handler_without_stack"]);
}

#[test]
fn a_handler_on_an_autodisarm_stack_can_switch_contexts() {
    check_cases(&["auto_disarm"]);
}

#[test]
fn queries_return_the_programs_own_actions_and_stack() {
    check_cases(&["queries"]);
}

#[test]
fn the_signal_function_of_iso_c_returns_the_programs_own_action() {
    check_cases(&["system_v_queries"]);
}
