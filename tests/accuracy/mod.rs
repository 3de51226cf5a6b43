//! Call counts, times, stacks and names are correct, or the report says what is missing.

mod counts;
mod fast_paths;
mod names;
mod stacks;
mod time_shares;

use crate::harness::program::TestProgram;

/// Compiles `plugin_host.c`, and the `plugin.so` that it loads.
fn compile_plugin_host(host_flags: &str, plugin_flags: &str) -> TestProgram {
    let program = TestProgram::compile("safety/plugin_host.c", host_flags, "");
    let flags = ["-O2", "-w", "-shared", "-fPIC", plugin_flags];
    program.sandbox.compile("gcc", "safety/plugin.c", "plugin.so", &flags);
    program
}
