//! glibc's own gmon.out from real programs, against GNU gprof byte for byte.

use super::{assert_matches_gnu, build_and_run, run_gprof};
use crate::harness::{Sandbox, get_repository_path, run_checked};
use std::path::{Path, PathBuf};

const GENERIC_OPTIONS: &[&str] = &[
    "",
    "-z -D",
    "-T",
    "-T -z -l",
    "-l",
    "-A",
    "-A -l -x -z -t 3 -m 5",
    "-C",
    "-C -l -z",
    "-r",
    "-c -z",
    "-i -p -C",
    "-a",
    "-P --inline-file-names -L",
    "-Q --no-demangle",
    "-qmain -w 130",
    "a.out gmon.out gmon.out",
];

const SYMSPECS: &[&str] = &[
    "-pleaf -podd -qeven",
    "-Pspin -Qodd",
    "-n odd",
    "-N leaf",
    "-F term",
    "-E factor",
    "-f leaf -e spin",
    "-k even/odd",
    "-Qodd/even",
    "-qeven/odd -qodd/even",
    "-pcycles.c:leaf -p6 -Ccycles.c",
    "-l -pcycles.c:7 -z",
    "-Zleaf -Jspin",
];

#[test]
fn c_program_with_cycles() {
    let sandbox = build_and_run("gcc", "cycles.c", &["-g"]);
    assert_matches_gnu(&sandbox, "gprof", GENERIC_OPTIONS);
    assert_matches_gnu(&sandbox, "gprof", SYMSPECS);
}

#[test]
fn optimised_and_static_builds() {
    let optimised = build_and_run("gcc", "cycles.c", &["-g", "-O1", "-no-pie"]);
    assert_matches_gnu(&optimised, "gprof", GENERIC_OPTIONS);
    assert_matches_gnu(&build_and_run("gcc", "cycles.c", &["-static"]), "gprof", &["", "-z", "-r"]);
}

#[test]
fn cxx_program() {
    // With DWARF 5, GNU gprof 2.40 puts a header's functions in the main source file.
    assert_matches_gnu(
        &build_and_run("g++", "shapes.cpp", &["-gdwarf-4"]),
        "gprof",
        GENERIC_OPTIONS,
    );
}

#[test]
fn fortran_program() {
    let sandbox = build_and_run("gfortran", "heat.f90", &["-g"]);
    assert_matches_gnu(&sandbox, "gprof", GENERIC_OPTIONS);
}

#[test]
fn arm_programs_are_read_on_this_machine() {
    for (target, qemu) in
        [("aarch64-linux-gnu", "qemu-aarch64"), ("arm-linux-gnueabihf", "qemu-arm")]
    {
        let sandbox = Sandbox::new();
        sandbox.compile(&format!("{target}-gcc"), "gprof/cycles.c", "a.out", &["-g", "-pg"]);
        run_checked(sandbox.create_command(qemu).args([
            "-L",
            &format!("/usr/{target}"),
            "./a.out",
        ]));
        assert_matches_gnu(&sandbox, &format!("{target}-gprof"), GENERIC_OPTIONS);
        let flat = sandbox.run_json_report(&["flat", "gmon.out", "--exe", "a.out"]);
        assert_eq!(crate::harness::get_function_row(&flat, "fibonacci")["calls"], 150_049);
    }
}

fn find_lua_sources(sandbox: &Sandbox) -> PathBuf {
    let mut cargo = sandbox.create_command(env!("CARGO"));
    cargo.args(["metadata", "--locked", "--format-version=1", "--manifest-path"]);
    let metadata = run_checked(cargo.arg(get_repository_path("tests/bench/sources/Cargo.toml")));
    let metadata: serde_json::Value = serde_json::from_str(&metadata).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let lua = packages.find(|package| package["name"] == "lua-src").unwrap();
    Path::new(lua["manifest_path"].as_str().unwrap()).with_file_name("lua-5.4.9")
}

#[test]
fn lua_listings_match_gnu() {
    let sandbox = Sandbox::new();
    let (lua, programs) = (find_lua_sources(&sandbox), get_repository_path("tests/bench/programs"));
    let files = lua.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut gcc = sandbox.create_command("gcc");
    gcc.args(["-g", "-pg", "-I"]).arg(&lua).arg(programs.join("lua.c"));
    run_checked(gcc.args(files.filter(|file| file.extension() == Some("c".as_ref()))).arg("-lm"));
    run_checked(sandbox.create_command("./a.out").arg(programs.join("workload.lua")).arg("0.02"));
    assert_matches_gnu(
        &sandbox,
        "gprof",
        &["", "-T -z", "-l", "-A -C", "-r", "-c", "-E luaV_execute"],
    );
}

#[test]
fn gprof2dot_reads_the_output_with_and_without_explanations() {
    let sandbox = build_and_run("gcc", "cycles.c", &[]);
    for listing in [run_gprof(&sandbox, ""), sandbox.run_callmon(&["gprof"])] {
        std::fs::write(sandbox.get_path("listing"), listing).unwrap();
        let dot = run_checked(sandbox.create_command("gprof2dot").args(["-n0", "-e0", "listing"]));
        assert!(dot.contains("fibonacci") && dot.contains("150049×"), "{dot}");
    }
}
