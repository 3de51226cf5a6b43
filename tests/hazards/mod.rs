//! Programs that have broken other profilers. Each must behave as its plain build does, and
//! record exact counts, under every compiler, optimisation level, hook, mode and link method.
//!
//! By default each program runs the subset that `selection` describes;
//! `CALLMON_TEST_MATRIX=full` runs the whole matrix.

pub mod cases;
pub mod matrix;
mod selection;

use matrix::Target;

macro_rules! define_native_tests {
    ($($test:ident: $program:ident,)*) => {$(
        #[test]
        fn $test() {
            matrix::run_program(&Target::native(), &cases::$program);
        }
    )*};
}

define_native_tests! {
    exceptions_and_fibers: EXCEPTIONS,
    jumps_and_deep_stacks: JUMPS,
    registers_survive: REGISTERS,
    signals: SIGNALS,
    abnormal_termination: TERMINATION,
    processes: PROCESSES,
    before_and_after_main: CONSTRUCTORS,
    instrumented_allocator: ALLOCATOR,
    library_loading_and_unloading: LIBRARIES,
    many_threads: THREADS,
    openmp: OPENMP,
}
