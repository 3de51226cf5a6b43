//! Each layout and kind of machine, with synthetic data that are full of ties and cycles.

use super::gmon_file::{GmonFile, Layout};
use super::{assert_matches_gnu, parse_flat_row, run_gnu_gprof, run_gprof};
use crate::harness::{Sandbox, get_function_row, run_checked};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

const FUNCTION_COUNT: usize = 240;

/// A program of small functions in four object files, with `nm`'s listings of it.
fn build_wide_program() -> Sandbox {
    let sandbox = Sandbox::new();
    for file in 0..4 {
        let function = |n| {
            format!("int {}(int x)\n{{\n x++;\n return x * {n};\n}}\n", format_function_name(n))
        };
        let mut source: String =
            (0..FUNCTION_COUNT).filter(|n| n % 4 == file).map(function).collect();
        source += if file == 0 { "int main(void) {}\n" } else { "" };
        std::fs::write(sandbox.get_path(&format!("part{file}.c")), source).unwrap();
    }
    let script = "gcc -g -pg -c part*.c && gcc -pg part*.o && nm a.out > symbols \
        && nm --extern-only --defined-only -v --print-file-name part*.o > map";
    run_checked(sandbox.create_command("sh").args(["-c", script]));
    sandbox
}

fn format_function_name(number: usize) -> String {
    format!("{}f{number}", if number.is_multiple_of(5) { "_" } else { "" })
}

fn generate_profile(sandbox: &Sandbox, seed: u8) -> GmonFile {
    let mut random = TestRng::from_seed(RngAlgorithm::XorShift, &[seed + 1; 16]);
    let mut random_below = |limit: usize| random.next_u64() as usize % limit;
    let mut file = GmonFile::new(sandbox);
    let bins = file.bins.len();
    file.bins = vec![0; [bins, bins / 2 + 3, bins / 8][usize::from(seed % 3)]];
    file.rate = [100, 997, 1_000_000][random_below(3)];
    let used = [12, FUNCTION_COUNT][usize::from(seed % 2)];
    let starts: Vec<u64> = (0..used).map(|n| file.functions[&format_function_name(n)]).collect();
    for _ in 0..2 * used {
        let (a, b) = (random_below(used), random_below(used));
        let (caller, callee) = if random_below(5) == 0 { (a, b) } else { (a.min(b), a.max(b)) };
        let count = [0, 1, 1, 2, random_below(1000) as u64][random_below(5)];
        file.arcs.push((starts[caller] + random_below(28) as u64, starts[callee] + 8, count));
        file.add_samples(starts[a] + random_below(28) as u64, [0, 0, 1, 50][random_below(4)]);
        file.blocks.push((starts[b] + [0, 17, 23][random_below(3)], count));
    }
    file
}

#[test]
fn random_profiles_in_every_layout() {
    let sandbox = build_wide_program();
    let layouts = [Layout::Tagged, Layout::Tagged, Layout::OldBsd, Layout::Bsd44];
    for (seed, layout) in (0..8).zip(layouts.into_iter().cycle()) {
        generate_profile(&sandbox, seed).save(&sandbox, "gmon.out", layout);
        let options =
            ["", "-T -z -i", "-l -C -A -x", "-r", "-R map", "-S symbols", "-N f3 -n f1 -Qf7"];
        assert_matches_gnu(&sandbox, "gprof", &options);

        // GNU gprof leaves the spare bytes of the header unset.
        let sum = || std::fs::read(sandbox.get_path("gmon.sum")).unwrap().split_off(20);
        let format = if layout == Layout::Tagged { "auto" } else { "bsd" };
        let arguments = format!("-s -O {format} a.out gmon.out gmon.out");
        run_gnu_gprof(&sandbox, "gprof", &arguments);
        let expected = sum();
        run_gprof(&sandbox, &arguments);
        assert!(sum() == expected, "gmon.sum differs for seed {seed}");
    }
}

#[test]
fn bare_metal_programs_of_either_width_and_byte_order() {
    for target in
        ["thumbv7m-none-eabi", "powerpc-none-elf", "aarch64_be-none-elf", "riscv64-none-elf"]
    {
        let sandbox = Sandbox::new();
        sandbox.compile(
            "clang",
            "gprof/firmware.c",
            "firmware.o",
            &["-c", "-target", target, "-mno-relax", "-w"],
        );
        run_checked(sandbox.create_command("ld.lld").arg("firmware.o"));
        let file = GmonFile::new(&sandbox).with_time("filter", 30).with_time("transmit", 20);
        let file = file.with_calls("_start", "filter", 70_000).with_calls("filter", "transmit", 2);
        for layout in [Layout::Tagged, Layout::OldBsd, Layout::Bsd44] {
            file.save(&sandbox, "gmon.out", layout);
            run_gprof(&sandbox, "-s");
            for listing in [run_gprof(&sandbox, ""), run_gprof(&sandbox, "a.out gmon.sum")] {
                assert_eq!(parse_flat_row(&listing, "filter"), (0.3, Some(70_000)), "{target}");
                assert_eq!(parse_flat_row(&listing, "transmit"), (0.2, Some(2)), "{target}");
            }
            let flat = sandbox.run_json_report(&["flat", "gmon.out", "--exe", "a.out"]);
            assert_eq!(get_function_row(&flat, "_start")["total_seconds"], 0.5, "{target}");
        }
    }
}

#[test]
fn ld_profile_files_count_calls_from_outside_and_inside() {
    let sandbox = Sandbox::new();
    let library = ["-DLIBRARY", "-shared", "-fPIC", "-s", "-Wl,-soname,libdemo.so"];
    sandbox.compile("gcc", "gprof/library.c", "libdemo.so", &library);
    sandbox.compile("gcc", "gprof/library.c", "a.out", &["-L.", "-ldemo", "-Wl,-rpath,$ORIGIN"]);
    let variables = [("LD_PROFILE", "libdemo.so"), ("LD_PROFILE_OUTPUT", ".")];
    run_checked(sandbox.create_command("./a.out").envs(variables));

    let listing = run_gprof(&sandbox, "libdemo.so libdemo.so.profile");
    assert_eq!(parse_flat_row(&listing, "outer").1, Some(25));
    assert_eq!(parse_flat_row(&listing, "inner").1, Some(100));
    assert!(listing.contains("50/100         <unnamed>"), "{listing}");
    assert!(listing.contains("25/25          <outside>"), "{listing}");
    let flat = sandbox.run_json_report(&["flat", "libdemo.so.profile", "--exe", "libdemo.so"]);
    assert_eq!(get_function_row(&flat, "outer")["calls"], 25);
    let message = sandbox.run_failing_callmon(&["gprof", "a.out", "libdemo.so.profile"]);
    assert!(message.contains("does not belong"), "{message}");
}
