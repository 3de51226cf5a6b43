//! The commands that have speed targets of their own, on very large inputs.

use crate::bench::Bench;
use crate::workloads::WORKLOADS;
use crate::{generate, score};
use anyhow::{Result, ensure};

/// A generated executable and its gmon.out.
fn generate_large_profile(bench: &Bench, functions: u64) -> Result<[String; 2]> {
    let executable = bench.get_or_create_input(&format!("wide-{functions}"), |path| {
        generate::write_large_program(
            &bench.get_temporary_path("wide.s").display().to_string(),
            functions,
        )?;
        let link = bench.create_job("gcc").args("-nostdlib -static wide.s -o").arg(path);
        link.arg(format!("-Wl,-Ttext={:#x}", generate::TEXT_ADDRESS)).measure().map(drop)
    })?;
    let write = |path: &str| generate::write_large_profile(path, functions);
    Ok([executable, bench.get_or_create_input(&format!("wide-{functions}.out"), write)?])
}

pub fn measure_gprof(bench: &Bench) -> Result<()> {
    let jobs = |[executable, profile]: [String; 2]| {
        [bench.create_callmon_job("gprof"), bench.create_job("gprof")]
            .map(|job| job.arg("-b").arg(&executable).arg(&profile))
    };
    let lua = &WORKLOADS[0];
    lua.create_job(bench, "mcount", 1.0)?.measure()?;
    let [ours, gnu] = jobs([lua.build_executable(bench, "mcount")?, "gmon.out".into()]);
    let [ours, gnu] =
        bench.measure_interleaved([("Lua: callmon", &ours), ("Lua: GNU gprof", &gnu)])?;
    score::check_at_least("Lua: times faster", gnu.seconds / ours.seconds, 1.0);

    for (functions, target) in [(20_000, 20.0), (100_000, 100.0)] {
        let label = |text| format!("{functions} functions: {text}");
        let [ours, gnu] = jobs(generate_large_profile(bench, functions)?);
        let [ours] = bench.measure_interleaved([(&label("callmon"), &ours)])?;
        score::check_at_most(&label("peak memory, MiB"), ours.peak_mib, 512.0);
        if functions < 100_000 || !bench.quick {
            let gnu = gnu.measure()?;
            score::print_usage(&label("GNU gprof"), gnu);
            score::check_at_least(&label("times faster"), gnu.seconds / ours.seconds, target);
        }
    }
    Ok(())
}

pub fn measure_html(bench: &Bench) -> Result<()> {
    let [executable, profile] = generate_large_profile(bench, 100_000)?;
    let report =
        bench.create_callmon_job("report -o wide.html").arg(profile).arg("--exe").arg(executable);
    score::print_usage("report on 100,000 functions", report.measure()?);
    score::print_value("size of the page, MiB", bench.measure_size_mib("wide.html")?);

    let mut browser = bench.create_job("chromium").args(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
         --disable-component-update --disable-sync --user-data-dir=browser --screenshot=page.png",
    );
    // SAFETY: geteuid has no preconditions.
    if unsafe { libc::geteuid() } == 0 {
        browser = browser.arg("--no-sandbox");
    }
    let [blank, page] = bench.measure_interleaved([
        ("Chromium paints a blank page", &browser.clone().arg("about:blank")),
        ("Chromium paints the report", &browser.arg("wide.html")),
    ])?;
    score::check_at_most("time to open, s", page.seconds - blank.seconds, 2.0);
    Ok(())
}

pub fn measure_merge(bench: &Bench) -> Result<()> {
    bench
        .create_record_job("run", "", &WORKLOADS[1].create_job(bench, "mcount", 1.0)?)
        .measure()?;
    let copy = "for i in $(seq 1000); do cp -r --sparse=always run copy-$i; done";
    bench.create_job("sh").arg("-c").arg(copy).measure()?;
    let merge = |count| {
        (1..=count).fold(bench.create_callmon_job("merge -o merged"), |job, i| {
            job.arg(format!("copy-{i}"))
        })
    };
    let [hundred, thousand] = bench.measure_interleaved([
        ("100 SQLite profiles", &merge(100)),
        ("1,000 SQLite profiles", &merge(1000)),
    ])?;
    score::check_at_most("time for 1,000, s", thousand.seconds, 5.0);
    score::check_at_most("memory for 1,000 / 100", thousand.peak_mib / hundred.peak_mib, 1.2);
    Ok(())
}

pub fn measure_pc_trace(bench: &Bench) -> Result<()> {
    let [executable, _] = generate_large_profile(bench, 20_000)?;
    for command in ["profile", "stalls"] {
        let job = |rows: u64| -> Result<_> {
            let trace = bench.get_or_create_input(&format!("trace-{rows}.csv"), |path| {
                generate::write_pc_trace(path, rows)
            })?;
            Ok(bench
                .create_callmon_job("pc-trace")
                .arg(command)
                .arg(trace)
                .arg("--exe")
                .arg(&executable))
        };
        ensure!(job(1_000_000)?.output()?.contains("function_"), "no function was named");
        let [small, large] = bench.measure_interleaved([
            (&format!("{command}: 1 million rows"), &job(1_000_000)?),
            (&format!("{command}: 10 million rows"), &job(10_000_000)?),
        ])?;
        score::check_at_most(&format!("{command}: time for 10 million, s"), large.seconds, 3.0);
        score::check_at_most(
            &format!("{command}: memory, 10 million / 1"),
            large.peak_mib / small.peak_mib,
            1.2,
        );
    }
    Ok(())
}
