//! Tail calls in AArch64, Arm and Thumb code.

use super::boards::BOARDS;
use crate::harness::{Sandbox, run_checked};
use crate::tail_calls::{assert_true_callers, build_program};

#[test]
fn tail_calls_have_true_callers() {
    for board in BOARDS {
        for compiler in board.compilers {
            let sandbox = Sandbox::new();
            build_program(&sandbox, compiler.c, &[]);
            run_checked(&mut board.create_record_command(&sandbox, "sampled"));
            assert_true_callers(&sandbox, &compiler.c.join(" "));
        }
    }
}
