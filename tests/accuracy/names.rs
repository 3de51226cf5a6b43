//! Functions keep their names when their binary is hidden, deleted or modified.

use super::compile_plugin_host;
use crate::harness::program::{TestProgram, USER_NAMESPACE, require_user_namespace};
use crate::harness::{count_calls, get_function_row, run_checked};

const SOURCE: &str = "safety/children.c";

#[test]
fn a_function_has_one_row_across_chroot() {
    if require_user_namespace() {
        let program =
            TestProgram::compile(SOURCE, "-pg", "-DIMPORT_CHROOT").with_prefix(USER_NAMESPACE);
        std::fs::create_dir(program.sandbox.get_path("root")).unwrap();
        let flat = program.record_transparently("changed_root", "");
        assert_eq!(get_function_row(&flat, "leaf")["calls"], 10 + 1024 + 400);
    }
}

#[test]
fn a_program_that_is_started_by_the_loader_has_names() {
    let program = TestProgram::compile(SOURCE, "-pg", "");
    let loader = "/lib64/ld-linux-x86-64.so.2";
    program.sandbox.run_callmon(&["record", "-o", "run", loader, "./program", "exiting"]);
    std::fs::remove_file(program.sandbox.get_path("program")).unwrap();
    let flat = program.read_flat_report();
    let row = get_function_row(&flat, "leaf");
    assert_eq!((&row["calls"], &row["module"]), (&400.into(), &"program".into()));
}

#[test]
fn a_library_that_is_deleted_or_replaced_before_its_first_call_has_names() {
    for case in ["deleted", "replaced"] {
        let program = compile_plugin_host("-pg", "-pg");
        std::fs::copy(program.sandbox.get_path("program"), program.sandbox.get_path("replacement"))
            .unwrap();
        program.record(case, "");
        assert_eq!(count_calls(&program.read_flat_report(), "plugin_leaf"), 100, "{case}");
    }
}

#[test]
fn a_large_linked_program_has_names_after_strip() {
    let program = TestProgram::compile_linked(SOURCE, "-pg", "-g");
    std::fs::write(program.sandbox.get_path("padding"), vec![1; 24 << 20]).unwrap();
    run_checked(
        program.create_command("objcopy").args(["--add-section=.padding=padding", "program"]),
    );
    run_checked(program.create_command("./program").arg("worker").env("CALLMON_OUT", "run"));
    run_checked(program.create_command("strip").arg("program"));
    assert_eq!(count_calls(&program.read_flat_report(), "leaf"), 10);
}
