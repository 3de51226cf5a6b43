//! Timed and trace mode, and the APIs. The duration of a sleep is only compared with a lower
//! bound or with other times in the same profile, so the results also hold on a loaded host.

mod apis;
mod call_sites;
mod paths;
mod traces;

use crate::harness::{Sandbox, get_runtime_directory};
use serde_json::Value;

const EXIT_HOOK_FLAGS: [&[&str]; 2] =
    [&["-finstrument-functions"], &["-pg", "-mfentry", "-minstrument-return=call"]];

/// Builds `program` from a file of `tests/programs/timing`, linked with the runtime.
fn compile_linked(source: &str, flags: &[&str]) -> Sandbox {
    let (sandbox, runtime) = (Sandbox::new(), get_runtime_directory().display().to_string());
    let (headers, archive) =
        (format!("-I{runtime}/include"), format!("{runtime}/lib/libcallmon.a"));
    let compiler = if source.ends_with(".c") { "gcc" } else { "g++" };
    sandbox.compile(
        compiler,
        &format!("timing/{source}"),
        "program",
        &[&["-O1", "-w", "-pthread", &headers, &archive], flags].concat(),
    );
    sandbox
}

/// Records one case into `run`, and returns its call graph.
fn record_graph(sandbox: &Sandbox, case: &str, options: &str) -> Value {
    let arguments: Vec<_> = ["record", "-q", "--force", "-o", "run"]
        .into_iter()
        .chain(options.split(' '))
        .chain(["./program", case])
        .collect();
    crate::harness::run_unchecked(sandbox.create_command(crate::harness::CALLMON).args(arguments));
    sandbox.run_json_report(&["graph", "run"])
}
