use super::{EXIT_HOOK_FLAGS, compile_linked};
use crate::harness::{
    CALLMON, Sandbox, count_calls, get_edge_row, get_function_row, get_repository_path,
    get_runtime_directory, get_seconds, run_checked,
};

const MODES: [&str; 3] = ["1", "2", "3"];

fn run_case(sandbox: &Sandbox, case: &str, mode: &str) {
    run_checked(sandbox.create_command("sh").args(["-c", "rm -rf dump* callmon.data"]));
    run_checked(sandbox.create_command("./program").args([case, mode]));
}

#[test]
fn misuse_loses_nothing_and_dumps_never_overwrite() {
    for hooks in EXIT_HOOK_FLAGS {
        let sandbox = compile_linked("sections.c", hooks);
        for mode in MODES {
            run_case(&sandbox, "misuse", mode);
            let dumps =
                ["dump", "dump2", "dump3"].map(|dump| sandbox.run_json_report(&["flat", dump]));
            assert_eq!(
                dumps
                    .each_ref()
                    .map(|dump| (count_calls(dump, "inside"), count_calls(dump, "outside"))),
                [(2, 0), (3, 0), (4, 0)]
            );
            assert_eq!(
                dumps[0]["mode"],
                ["sampled", "timed", "trace"][mode.parse::<usize>().unwrap() - 1]
            );
            let automatic_run = sandbox.run_json_report(&["flat"]);
            assert_eq!(
                ["main", "outside", "inside"].map(|name| count_calls(&automatic_run, name)),
                [1, 2, 4]
            );
        }
    }
}

#[test]
fn pause_and_clear_apply_to_every_thread_and_stop_the_clock() {
    for hooks in EXIT_HOOK_FLAGS {
        let sandbox = compile_linked("sections.c", hooks);
        for mode in MODES {
            run_case(&sandbox, "steering", mode);
            let dump = sandbox.run_json_report(&["flat", "dump"]);
            assert_eq!(
                ["cleared", "inside", "hidden", "spans_pause"].map(|name| count_calls(&dump, name)),
                [0, 20, 0, 1],
                "{mode} {hooks:?}"
            );
            assert!(
                get_seconds(&dump["threads"][0], "elapsed")
                    <= 2.0 * get_seconds(&dump, "elapsed") + 0.1,
                "{dump:#}"
            );
            assert!(
                get_seconds(get_function_row(&dump, "spans_pause"), "total")
                    <= get_seconds(&dump, "elapsed") + 0.004,
                "{dump:#}"
            );
        }
    }
}

#[test]
fn a_manual_program_writes_only_its_dumps() {
    let sandbox = compile_linked("sections.c", &["-pg", "-DMANUAL"]);
    run_case(&sandbox, "misuse", "1");
    assert_eq!(count_calls(&sandbox.run_json_report(&["flat", "dump"]), "inside"), 2);
    assert!(!sandbox.get_path("callmon.data").exists() && !sandbox.get_path("gmon.out").exists());
    sandbox.run_callmon(&["record", "-o", "run", "./program", "misuse", "1"]);
    assert_eq!(
        ["outside", "inside"]
            .map(|name| count_calls(&sandbox.run_json_report(&["flat", "run"]), name)),
        [0, 4]
    );
}

#[test]
fn a_thread_may_run_after_the_last_session() {
    let sandbox = compile_linked("sections.c", &[EXIT_HOOK_FLAGS[0][0], "-DMANUAL"]);
    MODES.into_iter().for_each(|mode| run_case(&sandbox, "thread_afterwards", mode));
}

#[test]
fn a_session_that_starts_paused_subtracts_hook_overhead() {
    // One nanosecond per call is a lower bound, which also holds on a loaded host.
    const MIN_OVERHEAD_SECONDS: f64 = 0.003;
    let sandbox = compile_linked("sections.c", EXIT_HOOK_FLAGS[0]);
    run_case(&sandbox, "many_calls", "2");
    run_checked(
        sandbox.create_command("./program").args(["many_calls", "2"]).env("START_PAUSED", "1"),
    );
    let [paused, running] = ["paused", "running"]
        .map(|dump| get_seconds(&sandbox.run_json_report(&["flat", dump]), "overhead"));
    assert!(
        paused > MIN_OVERHEAD_SECONDS && running > MIN_OVERHEAD_SECONDS,
        "{paused} and {running}"
    );
}

#[test]
fn samples_with_events_exclude_cpu_time_while_paused() {
    let sandbox = compile_linked("sections.c", &["-pg"]);
    run_case(&sandbox, "busy_pause", "1");
    let dump = sandbox.run_json_report(&["flat", "dump"]);
    assert!(get_seconds(get_function_row(&dump, "busy_pause"), "total") < 0.2, "{dump:#}");
}

#[test]
fn the_sampling_period_is_exact_or_rejected() {
    let sandbox = compile_linked("sections.c", &["-pg"]);
    run_case(&sandbox, "slow_samples", "1");
    let dump = sandbox.run_json_report(&["flat", "dump"]);
    assert_eq!(get_seconds(&dump, "resolution"), 0.6, "{dump:#}");
}

#[test]
fn a_dump_between_sessions_excludes_earlier_sessions() {
    let sandbox = compile_linked("sections.c", &["-pg"]);
    run_case(&sandbox, "between_sections", "1");
    let dump = sandbox.run_json_report(&["flat", "dump"]);
    assert_eq!(["inside", "outside"].map(|name| count_calls(&dump, name)), [0, 1]);
}

#[test]
fn the_sizes_of_a_session_exclude_earlier_sessions() {
    run_case(&compile_linked("sections.c", &["-pg"]), "long_history", "1");
}

#[test]
fn regions_nest_with_or_without_hooks() {
    for hooks in [&[][..], EXIT_HOOK_FLAGS[0]] {
        let sandbox = compile_linked("sections.c", hooks);
        for mode in MODES {
            run_case(&sandbox, "regions", mode);
            let graph = sandbox.run_json_report(&["graph", "dump"]);
            assert_eq!(
                ["outer", "inner 0", "inner 1"].map(|name| count_calls(&graph, name)),
                [4, 2, 2]
            );
            assert!(
                get_seconds(get_edge_row(&graph, "outer", "inner 1"), "total") > 0.005,
                "{mode}: {graph:#}"
            );
        }
    }
}

#[test]
fn codewarrior_programs_port() {
    let sandbox = compile_linked("codewarrior.cpp", &[]);
    run_checked(&mut sandbox.create_command("./program"));
    for dump in ["plain", "pascal"] {
        let graph = sandbox.run_json_report(&["graph", dump]);
        assert_eq!(
            [
                &get_edge_row(&graph, "Main", "Draw")["calls"],
                &get_edge_row(&graph, "Other", "Draw")["calls"]
            ],
            [1, 2]
        );
        assert_eq!(["Main", "Other", "Draw"].map(|name| count_calls(&graph, name)), [1, 1, 3]);
    }
    assert_eq!(count_calls(&sandbox.run_json_report(&["flat", "section"]), "Draw"), 1);
}

#[test]
fn the_c_and_cpp_examples_dump_and_compile_out() {
    let (sandbox, headers) =
        (Sandbox::new(), format!("-I{}", get_runtime_directory().join("include").display()));
    let examples = [
        ("cc", "api-c/frames.c", "frames.profile", "physics", 100),
        ("c++", "api-cpp/parser.cpp", "parser.profile", "digit(char)", 5),
    ];
    for (compiler, source, profile, name, count) in examples {
        let arguments =
            [get_repository_path("examples").join(source).into_os_string(), "-oprogram".into()];
        let warning_flags = ["-O2", "-Wall", "-Wextra", "-pedantic", "-Werror"];
        run_checked(
            sandbox
                .create_command(compiler)
                .args(&arguments)
                .args(warning_flags)
                .args([&headers, "-DCALLMON_DISABLE"]),
        );
        run_checked(&mut sandbox.create_command("./program"));
        assert!(
            !sandbox.get_path(profile).exists()
                && !run_checked(sandbox.create_command("nm").arg("program")).contains("callmon")
        );
        run_checked(
            sandbox
                .create_command(CALLMON)
                .env("CALLMON_MODE", "timed")
                .arg(compiler)
                .args(&arguments)
                .args(warning_flags),
        );
        run_checked(&mut sandbox.create_command("./program"));
        assert_eq!(count_calls(&sandbox.run_json_report(&["flat", profile]), name), count);
    }
    for (compiler, language, header) in
        [("gcc", "-xc", "Profiler.h"), ("clang++", "-xc++", "UProfiler.h")]
    {
        for state in ["-DCALLMON_DISABLE", "-DCALLMON_ENABLED"] {
            run_checked(sandbox.create_command(compiler).args([
                language,
                "-fsyntax-only",
                "-Wall",
                "-Werror",
                state,
                &headers,
                "-include",
                header,
                "/dev/null",
            ]));
        }
    }
}

#[test]
fn the_rust_example_dumps_while_it_panics_and_compiles_out() {
    let sandbox = Sandbox::new();
    let run_example = |features: &str| {
        let mut cargo = sandbox.create_command(env!("CARGO"));
        cargo
            .args(["run", "--quiet", "--locked", "--features", features, "--manifest-path"])
            .arg(get_repository_path("examples/api-rust/Cargo.toml"));
        run_checked(
            cargo.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/api-rust")),
        );
    };
    run_example("no-profiler");
    assert_eq!(sandbox.get_path("").read_dir().unwrap().count(), 0);
    run_example("");
    let flat = sandbox.run_json_report(&["flat", "sums.profile"]);
    assert!(
        count_calls(&flat, "round") == 3
            && count_calls(&flat, "sum") == 3
            && !sandbox.get_path("callmon.data").exists()
    );
}
