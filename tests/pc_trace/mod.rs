//! `callmon pc-trace`, on traces with known contents.

mod files;
mod reports;

use crate::harness::{CALLMON, Sandbox, decode_utf8, run_unchecked};

const FUNCTIONS: &str = "\
\"filter\",\"dsp.c\",0x00004ee0,0x00004f7c,156
\"mix<int, 2>\",\"mix.cpp\",0x00004f7c,0x00005000,132
";

/// `filter` stalls twice in three executions; the long gap in `mix` is ordinary execution.
const TRACE: &str = "\
Program Address,Cycles,Trace Status
0x00004ee0,1000,Pipeline stall
0x00004ee4,1020,Execution continued
0x00004f7c,1021,
0x00004ee0,1026,
0x00004ee0,1027,Pipeline stall
0x00005000,1032,Pipeline stall
0x00004f7c,1034,
";

const STALLS: &str = "\
0x00004ee0,2,12.5,20,\"filter\",\"dsp.c\",,25
0x00005000,1,2,2,\"UNKNOWN\",\"UNKNOWN\",,2
";

struct CommandResult {
    stdout: String,
    stderr: String,
    status: Option<i32>,
}

/// Runs `pc-trace ARGUMENTS -f functions.csv` with the trace on stdin.
fn run_pc_trace(
    arguments: &str,
    functions: impl AsRef<[u8]>,
    trace: impl AsRef<[u8]>,
) -> CommandResult {
    let sandbox = create_sandbox(functions, trace);
    let mut command = sandbox.create_command(CALLMON);
    command.arg("pc-trace").args(arguments.split(' ')).args(["-f", "functions.csv"]);
    let output =
        run_unchecked(command.stdin(std::fs::File::open(sandbox.get_path("trace.csv")).unwrap()));
    CommandResult {
        stdout: decode_utf8(&output.stdout),
        stderr: decode_utf8(&output.stderr),
        status: output.status.code(),
    }
}

fn create_sandbox(functions: impl AsRef<[u8]>, trace: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.get_path("functions.csv"), functions).unwrap();
    std::fs::write(sandbox.get_path("trace.csv"), trace).unwrap();
    sandbox
}

impl CommandResult {
    #[track_caller]
    fn assert_stdout(&self, expected: &str) -> &Self {
        assert_eq!((self.status, self.stdout.as_str()), (Some(0), expected), "{}", self.stderr);
        self
    }

    #[track_caller]
    fn assert_stderr_contains(&self, part: &str) -> &Self {
        assert!(self.stderr.contains(part), "no `{part}` in: {}", self.stderr);
        self
    }

    #[track_caller]
    fn assert_error(&self, cause: &str) {
        assert_eq!(
            (self.assert_stderr_contains(cause).status, self.stdout.as_str()),
            (Some(2), "")
        );
    }
}
