//! Where GNU gprof is wrong.

use super::gmon_file::{GmonFile, Layout};
use super::{
    assert_matches_gnu, build_and_run, capture_stderr, parse_flat_row, run_gnu_gprof, run_gprof,
};

#[test]
fn clones_and_rust_names_keep_their_own_calls_and_time() {
    let sandbox = build_and_run("gcc", "clones.c", &[]);
    let listing = run_gprof(&sandbox, "");
    assert_eq!(parse_flat_row(&listing, "bystander").1, Some(1));
    assert_eq!(parse_flat_row(&listing, "scale.isra.0").1, Some(7));
    assert_eq!(parse_flat_row(&listing, "core::ptr::drop<Demo>").1, Some(5));
    assert!(listing.contains("3/3           main ["), "the cold part is main's:\n{listing}");

    let file = GmonFile::new(&sandbox).with_time("scale.isra.0", 40).with_time("main.cold", 10);
    file.save(&sandbox, "gmon.out", Layout::Tagged);
    assert_eq!(parse_flat_row(&run_gprof(&sandbox, "-pscale"), "scale.isra.0"), (0.4, None));
    assert_eq!(parse_flat_row(&run_gprof(&sandbox, ""), "main"), (0.1, None));
}

#[test]
fn a_line_of_a_header_is_not_put_in_the_compiled_file() {
    let sandbox = build_and_run("gcc", "header.c", &["-gdwarf-5"]);
    assert!(run_gprof(&sandbox, "-C").contains("/inline.h:1: (twice:"));
    assert_matches_gnu(&sandbox, "gprof", &["", "-L"]);
}

#[test]
fn a_sum_keeps_counts_that_overflow_their_fields() {
    let sandbox = build_and_run("gcc", "cycles.c", &[]);
    let file =
        GmonFile::new(&sandbox).with_time("spin", 60_000).with_calls("main", "spin", 4_000_000_000);
    file.save(&sandbox, "big", Layout::Tagged);
    run_gprof(&sandbox, "-s a.out big big big");
    for listing in
        [run_gprof(&sandbox, "a.out gmon.sum"), run_gnu_gprof(&sandbox, "gprof", "a.out gmon.sum")]
    {
        assert_eq!(parse_flat_row(&listing, "spin"), (1800.0, Some(12_000_000_000)));
    }
}

#[test]
fn histograms_are_weighted_by_their_rates() {
    let sandbox = build_and_run("gcc", "cycles.c", &[]);
    let mut file = GmonFile::new(&sandbox).with_time("spin", 300);
    file.save(&sandbox, "slow", Layout::Tagged);
    file.rate = 250;
    file.save(&sandbox, "fast", Layout::Tagged);
    assert_eq!(parse_flat_row(&run_gprof(&sandbox, "a.out slow fast"), "spin").0, 4.2);
    run_gprof(&sandbox, "-s a.out slow fast");
    assert_eq!(parse_flat_row(&run_gnu_gprof(&sandbox, "gprof", "a.out gmon.sum"), "spin").0, 4.2);
}

#[test]
fn a_filter_that_matches_nothing_prints_nothing() {
    let sandbox = build_and_run("gcc", "cycles.c", &[]);
    for option in ["-pabsent", "-qabsent", "-qmain/absent", "-Fabsent", "-Cabsent"] {
        let message = sandbox.run_failing_callmon(&["gprof", option]);
        assert!(message.contains("absent` matches nothing"), "{message}");
    }
    assert_eq!(run_gprof(&sandbox, "-pspin -pabsent"), run_gprof(&sandbox, "-pspin"));
    assert!(capture_stderr(&sandbox, "gprof -Pabsent").contains("`absent` matches nothing"));
    assert_eq!(capture_stderr(&sandbox, "gprof -Pspin"), "");
}

#[test]
fn symspecs_match_demangled_names() {
    let sandbox = build_and_run("g++", "shapes.cpp", &["-g"]);
    let area = run_gprof(&sandbox, "-p_ZNK3geo6Square4areaEv");
    for spec in ["geo::Square::area", "geo::Square::area() const", "shapes.cpp:geo::Square::area"] {
        assert_eq!(sandbox.run_callmon(&["gprof", "-b", &format!("-p{spec}")]), area, "{spec}");
    }
    let divide = run_gprof(&sandbox, "-qgeo::Square::operator/");
    assert_eq!(divide, run_gprof(&sandbox, "-q_ZNK3geo6SquaredvEd"));
    assert!(run_gprof(&sandbox, "-pgeo::sum").contains("geo::sum<double, 2ul>"));
}
