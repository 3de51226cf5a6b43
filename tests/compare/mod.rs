//! Tests `diff`, `merge` and MPI jobs.

mod diff;
mod merge;
mod mpi;

use crate::harness::Sandbox;

/// Builds `stages.c` with one function of the given name.
fn build_stages(sandbox: &Sandbox, output: &str, extra: &str, hooks: &str) {
    let extra = format!("-DEXTRA={extra}");
    sandbox.compile("gcc", "live/stages.c", output, &["-O2", "-g", hooks, &extra]);
}

/// Runs `callmon record -o RUN` with the space-separated arguments in `command`.
fn record_run(sandbox: &Sandbox, run: &str, command: &str) {
    let arguments = ["record", "-o", run].into_iter().chain(command.split(' '));
    sandbox.run_callmon(&arguments.collect::<Vec<_>>());
}
