//! What `profile`, `stalls` and `convert` make of a trace.

use super::{FUNCTIONS, STALLS, TRACE, create_sandbox, run_pc_trace};
use crate::harness::{get_function_row, run_checked};

#[test]
fn percentages_match_the_ti_example() {
    let counts = [30760, 17515, 7141, 3572, 1787, 768, 701, 385, 194];
    let shares = ["48.96", "27.88", "11.37", "5.69", "2.84", "1.22", "1.12", "0.61", "0.31"];
    let (mut functions, mut trace) = (String::new(), "Program Address\n".to_owned());
    let mut expected = "Function name,File name,Times Encountered,Percentage\n".to_owned();
    for (index, (count, share)) in counts.into_iter().zip(shares).enumerate() {
        let start = 0x9000 - 0x100 * index;
        functions += &format!("\"f{index}\",\"a.c\",{start:#x},{:#x},256\n", start + 0x100);
        trace += &format!("{start:#x}\n").repeat(count);
        expected += &format!("\"f{index}\",\"a.c\",{count},{share}%\n");
    }
    assert_eq!(
        run_pc_trace("profile --format csv", functions, trace).assert_stdout(&expected).stderr,
        ""
    );
}

#[test]
fn unknown_addresses_periods_and_too_few_samples() {
    run_pc_trace("profile --noheader", FUNCTIONS, TRACE)
        .assert_stdout("\"filter\",\"dsp.c\",4,57.14%\n\"mix<int, 2>\",\"mix.cpp\",2,28.57%\n\"UNKNOWN\",\"UNKNOWN\",1,14.29%\n")
        .assert_stderr_contains("too few samples (7)");
    run_pc_trace("profile --no_header -n -d 50000", FUNCTIONS, TRACE)
        .assert_stdout(
            "\"filter\",\"dsp.c\",4,66.67%,200000\n\"mix<int, 2>\",\"mix.cpp\",2,33.33%,100000\n",
        )
        .assert_stderr_contains("1 of 7 rows are in no function")
        .assert_stderr_contains("a period of about 70 cycles");
}

#[test]
fn only_marked_rows_stall_and_the_mean_covers_only_them() {
    run_pc_trace("stalls --noheader", FUNCTIONS, TRACE).assert_stdout(STALLS);
    let first = STALLS.split_inclusive('\n').next().unwrap();
    run_pc_trace("stalls --noheader -p 12.5", FUNCTIONS, TRACE).assert_stdout(first);
    let text = run_pc_trace("stalls", FUNCTIONS, TRACE).stdout;
    assert!(text.starts_with("27 of 34 cycles stalled\n") && text.contains("dsp.c"), "{text}");
}

#[test]
fn without_a_status_the_gaps_are_an_approximation() {
    let trace: String =
        TRACE.lines().map(|row| format!("{}\n", row.rsplit_once(',').unwrap().0)).collect();
    let result = run_pc_trace("stalls --format json", FUNCTIONS, trace);
    let report: serde_json::Value =
        serde_json::from_str(&result.assert_stderr_contains("approximation").stdout).unwrap();
    assert_eq!(report["approximate"], true);
    assert_eq!(report["stalls"][1]["function"], "mix<int, 2>");
    assert_eq!(report["stalls"][1]["total"], 5);
}

#[test]
fn an_elf_file_gives_functions_and_lines() {
    let sandbox = create_sandbox("", "");
    sandbox.compile(
        "arm-linux-gnueabihf-gcc",
        "gprof/firmware.c",
        "firmware",
        &["-g", "-nostdlib"],
    );
    let symbols = run_checked(sandbox.create_command("arm-linux-gnueabihf-nm").arg("firmware"));
    let address = &symbols.lines().find(|line| line.ends_with(" filter")).unwrap()[..8];
    let trace = format!("PC,Cycle,Trace Status\n0x{address},7,Pipeline stall\n0x{address},16,\n");
    std::fs::write(sandbox.get_path("trace.csv"), trace).unwrap();

    let stall = &sandbox.run_json_report(&[
        "pc-trace",
        "stalls",
        "-t",
        "trace.csv",
        "--exe",
        "firmware",
    ])["stalls"][0];
    assert_eq!(
        (&stall["function"], &stall["line"], &stall["max"]),
        (&"filter".into(), &5.into(), &9.into())
    );
    assert!(stall["file"].as_str().unwrap().ends_with("firmware.c"));
    sandbox.run_callmon(&[
        "pc-trace",
        "convert",
        "trace.csv",
        "--exe",
        "firmware",
        "-o",
        "profile",
    ]);
    assert!(sandbox.run_callmon(&["flat", "profile", "--by", "line"]).contains("firmware.c:5"));
}

#[test]
fn other_commands_read_a_converted_trace() {
    let sandbox = create_sandbox(FUNCTIONS, TRACE);
    let convert = |options: &[&str]| {
        let command =
            ["pc-trace", "convert", "-i", "trace.csv", "-f", "functions.csv", "-o", "profile"];
        sandbox.run_callmon(&[&command, options].concat());
        get_function_row(&sandbox.run_json_report(&["flat", "profile"]), "filter")["self_seconds"]
            .as_f64()
            .unwrap()
    };
    assert_eq!(convert(&["--by-cycles", "--clock-hz", "100"]), 0.27);
    assert_eq!(convert(&["--period", "1000000"]), 0.004);
    assert!(sandbox.run_callmon(&["flame", "profile", "--folded"]).contains("mix<int, 2> "));
}
