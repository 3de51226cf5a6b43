use super::{run_on_terminal, run_on_terminal_with_rows};
use crate::harness::Sandbox;
use crate::report::profiles::{SAME_NAME_SYMBOLS, SyntheticProfile};
use callmon_tools::model::*;

/// `work` has 30 ms in one file, 20 in another and 10 on no line. Nine more have 1 ms each.
fn create_multi_file_sandbox() -> Sandbox {
    let (sandbox, mut profile) = (Sandbox::new(), SyntheticProfile::default());
    for file in ["a.c", "b.h"] {
        let line = format!("        call({});\n", "argument, ".repeat(10));
        std::fs::write(sandbox.get_path(file), line.repeat(20)).unwrap();
    }
    let process = profile.add_process(1, "listings");
    let thread = profile.add_thread(process, 1, "listings");
    let mut add_line_sample = |name: &str, file: Option<&str>, milliseconds| {
        let function = profile.0.functions.intern(Function::from_name(name, FunctionKind::Code));
        let source = file.map(|file| SourceLine { file: file.into(), line: 10 });
        let site = profile.0.locations.intern(Location { function, address: None, source });
        let stack = profile.intern_frame(None, site);
        profile.add_sample(thread, stack, milliseconds);
        site
    };
    let caller = Some(add_line_sample("work", Some("a.c"), 30));
    add_line_sample("work", Some("b.h"), 20);
    add_line_sample("work", None, 10);
    let callee = add_line_sample(SAME_NAME_SYMBOLS[0], Some("a.c"), 25);
    (0..9).for_each(|n| _ = add_line_sample(&format!("small{n}"), Some("a.c"), 1));
    profile.0.data.arcs.push(CallArc::new(thread, caller, callee, 7));
    profile.save(&sandbox, "run");
    sandbox
}

#[test]
fn listings_of_one_function_share_a_heading() {
    let listing = create_multi_file_sandbox().run_callmon(&["annotate", "run", "-n", "2"]);
    let is_heading =
        |line: &&str| line.contains(": self") || line.contains("in a.c") || line.contains("in b.h");
    assert_eq!(
        listing.lines().filter(is_heading).collect::<Vec<_>>(),
        [
            "work: self 60.0 ms (63.8%)",
            "30.0 ms of it in a.c",
            "20.0 ms of it in b.h",
            &format!("{}: self 25.0 ms (26.6%)", SAME_NAME_SYMBOLS[0]),
            "in a.c"
        ]
    );
    assert!(listing.contains(&format!("-> 7 × {}", SAME_NAME_SYMBOLS[0])), "{listing}");
}

#[test]
fn source_and_calls_fit_the_terminal_width() {
    let output = run_on_terminal(&create_multi_file_sandbox(), "annotate run --function work");
    assert!(output.contains(&format!("10  call({}", "argument, ".repeat(4))), "{output}");
    assert!(output.lines().any(|it| it.contains("-> 7 × ") && it.contains("::Match<")), "{output}");
}

#[test]
fn long_listings_are_truncated_to_the_terminal_height() {
    let sandbox = create_multi_file_sandbox();
    let output = run_on_terminal(&sandbox, "annotate run");
    let omitted_text = format!("{} more functions", 11 - output.matches(": self").count());
    assert!(output.lines().count() < 24 && output.contains(&omitted_text), "{output}");
    assert_eq!(run_on_terminal(&sandbox, "annotate run -n all").matches(": self").count(), 11);
}

#[test]
fn short_terminal_shows_only_the_hottest_function() {
    let output = run_on_terminal_with_rows(10, &create_multi_file_sandbox(), "annotate run");
    assert_eq!(output.matches(": self").count(), 1, "{output}");
    assert!(output.contains("work: self") && output.contains("10 more functions"), "{output}");
}
