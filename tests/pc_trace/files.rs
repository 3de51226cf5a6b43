//! The forms in which traces and function lists arrive.

use super::{FUNCTIONS, STALLS, TRACE, run_pc_trace};
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRng, TestRunner};

const STALLS_CSV: &str = "stalls --noheader";

fn with_cycles(cycles: [u64; 7]) -> String {
    let old = ["1000", "1020", "1021", "1026", "1027", "1032", "1034"];
    let replace =
        |trace: String, (old, new)| trace.replace(&format!(",{old},"), &format!(",{new},"));
    old.into_iter().zip(cycles).fold(TRACE.to_owned(), replace)
}

#[test]
fn both_files_parse_in_excel_and_windows_formats() {
    let header = "\nFunctionName,FileName,PCStartAddr,PCEndAddr,SizeInDec\n------------\n";
    let changes: [fn(&str) -> String; 7] = [
        |file| format!("\u{feff}{file}"),
        |file| file.replace('\n', "\r\n"),
        |file| file.replace('\n', "\r"),
        |file| file.replace(',', ";").replace("; 2", ", 2"),
        |file| file.replace(',', "\t").replace("\t 2", ", 2"),
        |file| format!("Run 7; board A, core 0\n\n{}", file.replace('\n', "\n,,\n\n")),
        |file| {
            file.replace("0x00004ee", "4EE")
                .replace("Pipeline s", "PIPELINE S")
                .replace("Trace S", "trace_s")
        },
    ];
    for change in changes {
        for functions in [FUNCTIONS.to_owned(), format!("{header}{}", FUNCTIONS.replace('"', ""))] {
            run_pc_trace(STALLS_CSV, change(&functions), change(TRACE)).assert_stdout(STALLS);
        }
    }
}

#[test]
fn both_files_may_be_utf_16() {
    let encode_utf16 = |file: &str| -> Vec<u8> {
        format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    run_pc_trace(STALLS_CSV, encode_utf16(FUNCTIONS), encode_utf16(TRACE)).assert_stdout(STALLS);
}

#[test]
fn cycles_may_be_cumulative_or_per_row() {
    run_pc_trace(STALLS_CSV, FUNCTIONS, TRACE)
        .assert_stderr_contains("read as cumulative")
        .assert_stderr_contains("--cycles");
    run_pc_trace(STALLS_CSV, FUNCTIONS, with_cycles([20, 1, 5, 1, 5, 2, 1]))
        .assert_stdout(STALLS)
        .assert_stderr_contains("per row");
    let lagging = with_cycles([0, 20, 1, 5, 1, 5, 2]);
    run_pc_trace(STALLS_CSV, FUNCTIONS, lagging)
        .assert_stdout(STALLS)
        .assert_stderr_contains("since the previous row");
}

#[test]
fn ambiguous_cycles_require_an_option() {
    run_pc_trace(STALLS_CSV, FUNCTIONS, with_cycles([1, 1, 1, 1, 1, 9, 9]))
        .assert_error("--cycles per-row");
    let restarted = with_cycles([900, 920, 921, 0, 1, 6, 8]);
    run_pc_trace(STALLS_CSV, FUNCTIONS, &restarted).assert_error("line 5: Cycles decreases");
    run_pc_trace("stalls --noheader --cycles cumulative", FUNCTIONS, &restarted)
        .assert_stdout(STALLS)
        .assert_stderr_contains("omitted");
    assert_eq!(run_pc_trace("profile", FUNCTIONS, &restarted).status, Some(0));
}

#[test]
fn the_radix_of_all_digit_addresses_is_inferred_or_required() {
    let (low, high) = ("low,a.c,0x1000,0x1100,256\n", "high,a.c,0x4100,0x4200,256\n");
    let (trace, both) = ("Program Address\n4100\n", format!("{low}{high}"));
    run_pc_trace("profile --noheader", low, trace)
        .assert_stdout("\"low\",\"a.c\",1,100.00%\n")
        .assert_stderr_contains("as decimal");
    run_pc_trace("profile --noheader", high, trace)
        .assert_stdout("\"high\",\"a.c\",1,100.00%\n")
        .assert_stderr_contains("--radix");
    run_pc_trace("profile --noheader", &both, trace).assert_error("--radix hex");
    run_pc_trace("profile --noheader --radix hex", &both, trace)
        .assert_stdout("\"high\",\"a.c\",1,100.00%\n");
    run_pc_trace(STALLS_CSV, "filter,dsp.c,20192,20348,156\n", TRACE).assert_stdout(STALLS);
    run_pc_trace(STALLS_CSV, "filter,dsp.c,00020192,00020348,156\n", TRACE).assert_stdout(STALLS);
    run_pc_trace("profile --noheader --radix decimal", "low,a.c,04096,04352\n", trace)
        .assert_stdout("\"low\",\"a.c\",1,100.00%\n");
}

#[test]
fn a_bad_row_is_reported_with_its_line() {
    for line_end in ["\n", "\r\n", "\r"] {
        for (good, bad) in
            [("0x00004ee4", "0x4eg4"), ("1020", "1.02E+03"), ("Execution", "\"Execution")]
        {
            let trace = format!("Title\n\n{}", TRACE.replace(good, bad)).replace('\n', line_end);
            run_pc_trace(STALLS_CSV, FUNCTIONS, trace).assert_error("stdin: line 5: ");
        }
    }
    run_pc_trace(STALLS_CSV, FUNCTIONS, format!("{TRACE}0x0000"))
        .assert_error("line 9: a number of cycles is missing");
    run_pc_trace("stalls --noheader --skip-bad-rows", FUNCTIONS, format!("{TRACE}junk\n"))
        .assert_stdout(STALLS)
        .assert_stderr_contains("line 9");
    run_pc_trace(STALLS_CSV, FUNCTIONS.replace("0x00004ee0", "oops"), TRACE)
        .assert_error("functions.csv: line 1: ");
    run_pc_trace(STALLS_CSV, FUNCTIONS.replace("5000", "4000"), TRACE)
        .assert_error("line 2: `mix<int, 2>` ends before");
}

#[test]
fn a_stall_mark_may_have_a_row_of_its_own() {
    let (per_row, lagging) = ([20, 1, 5, 1, 5, 2, 1], [0, 20, 1, 5, 1, 5, 2]);
    for trace in [TRACE.to_owned(), with_cycles(per_row), with_cycles(lagging)] {
        run_pc_trace(STALLS_CSV, FUNCTIONS, trace.replace("Pipeline", "\n,,Pipeline"))
            .assert_stdout(STALLS);
    }
}

#[test]
fn convert_validates_the_cycles_that_it_uses() {
    let restarted = with_cycles([900, 920, 921, 0, 1, 6, 8]);
    run_pc_trace("convert -o out", FUNCTIONS, TRACE)
        .assert_stdout("")
        .assert_stderr_contains("read as cumulative");
    run_pc_trace("convert -o out", FUNCTIONS, &restarted).assert_error("line 5: Cycles decreases");
    run_pc_trace("convert -o out", FUNCTIONS, "PC\n0x4ee0\n").assert_error("--period");
    run_pc_trace("convert -o out --period 997", FUNCTIONS, &restarted).assert_stdout("");
}

#[test]
fn an_unmatched_quote_is_an_error() {
    let closed_later = TRACE.replace("Execution", "\"Execution").replace("1026,", "1026,\"");
    run_pc_trace(STALLS_CSV, FUNCTIONS, closed_later)
        .assert_error("line 3: a field contains a newline");
    let no_header = "0x4ee0,1,\"Pipeline stall\n0x4ee4,9,\n";
    run_pc_trace("profile", FUNCTIONS, no_header)
        .assert_error("line 1: a field contains a newline");
}

#[test]
fn profile_needs_no_readable_cycles() {
    let expected = run_pc_trace("profile --noheader", FUNCTIONS, TRACE).stdout;
    run_pc_trace("profile --noheader", FUNCTIONS, TRACE.replace("1020", "1.02E+03"))
        .assert_stdout(&expected);
    run_pc_trace("profile", FUNCTIONS, format!("{TRACE}0x0000")).assert_error("line 9");
}

#[test]
fn other_file_formats_are_identified() {
    let xml = "<?xml version=\"1.0\"?>\n<ofd><object_file/></ofd>\n";
    run_pc_trace("profile", xml, TRACE).assert_error("ofd6x --func_info");
    run_pc_trace("profile", FUNCTIONS, xml).assert_error("ofd6x --func_info");
    run_pc_trace("profile", FUNCTIONS, "Time,Value\n1,2\n")
        .assert_error("no `Program Address` column");
    run_pc_trace("stalls", FUNCTIONS, "Program Address\n0x10\n").assert_error("no `Cycles` column");
}

#[test]
fn edited_files_never_crash() {
    let edit = (any::<prop::sample::Index>(), "[0-9a-fxh,;\"\n\r .-]{0,20}");
    let config = Config {
        cases: crate::harness::get_iteration_count("CALLMON_FUZZ_CASES", 100),
        failure_persistence: None,
        ..Config::default()
    };
    let random = TestRng::deterministic_rng(config.rng_algorithm);
    let result = TestRunner::new_with_rng(config, random).run(
        &(edit, 0..2usize),
        |((offset, text), file)| {
            let mut files = [FUNCTIONS.to_owned(), TRACE.to_owned()];
            files[file].insert_str(offset.index([FUNCTIONS, TRACE][file].len()), &text);
            let result = run_pc_trace("stalls", &files[0], &files[1]);
            prop_assert!(matches!(result.status, Some(0 | 2)), "{}", result.stderr);
            Ok(())
        },
    );
    result.unwrap();
}
