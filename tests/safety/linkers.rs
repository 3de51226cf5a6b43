//! Registers that are live at a hook survive every linker's PLT entries and lazy binding.

use crate::harness::program::TestProgram;
use crate::harness::{CALLMON, Sandbox, count_calls, get_repository_path, run_checked};

fn check_live_registers(linker: &str) {
    let program = TestProgram::compile("safety/plugin_host.c", "", "");
    let compile_plugin = |hook_flags: &[&str]| {
        let flags = [&["-O2", "-shared", "-fPIC", "-Wl,-z,lazy", linker], hook_flags].concat();
        program.sandbox.compile("gcc", "safety/tail_call_plugin.c", "plugin.so", &flags);
    };
    compile_plugin(&[]);
    let expected_stdout = run_checked(program.create_command("./program").arg("reloaded"));
    compile_plugin(&["-pg", "-mfentry", "-minstrument-return=call"]);
    for (options, expected_calls) in
        [("--mode=sampled", 200), ("--mode=timed", 200), ("--paused", 0)]
    {
        assert_eq!(program.record("reloaded", options), expected_stdout, "{options}");
        let flat = program.read_flat_report();
        let call_counts = ["dispatch", "dispatch_with_chain"].map(|name| count_calls(&flat, name));
        assert_eq!(call_counts, [expected_calls; 2], "{options}");
    }
}

#[test]
fn r10_and_r11_survive_lazy_binding_with_gnu_ld() {
    check_live_registers("-fuse-ld=bfd");
}

#[test]
fn r10_and_r11_survive_lazy_binding_with_lld() {
    check_live_registers("-fuse-ld=lld");
}

#[test]
fn r10_and_r11_survive_the_plt_entries_of_mold() {
    check_live_registers("-fuse-ld=mold");
}

#[test]
fn the_wrapper_links_a_working_program_with_mold_and_lld() {
    for linker in ["-fuse-ld=mold", "-fuse-ld=lld"] {
        let (sandbox, source) =
            (Sandbox::new(), get_repository_path("tests/programs/safety/children.c"));
        run_checked(sandbox.create_command(CALLMON).args(["cc", "-O2", "-w", linker]).arg(source));
        run_checked(sandbox.create_command("./a.out").arg("worker"));
        assert_eq!(count_calls(&sandbox.run_json_report(&["flat"]), "leaf"), 10, "{linker}");
    }
}
