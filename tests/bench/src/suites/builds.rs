//! A real project under the compiler wrapper. It is too slow to build for the tests.

use crate::bench::Bench;
use crate::profile::{join_columns, read_column, sum_column};
use crate::score;
use crate::workloads::{WORKLOADS, get_or_create_image};
use anyhow::Result;

/// libjpeg-turbo's own CMake project, as shared libraries, against glibc's counts of a static build.
pub fn measure_libjpeg_turbo(bench: &Bench) -> Result<()> {
    let configure = (bench.create_job("cmake").env("CC", &format!("{} cc", bench.tool)))
        .args("-B jpeg -DWITH_SIMD=0 -DENABLE_STATIC=0 -DWITH_TURBOJPEG=0 -DCMAKE_BUILD_TYPE=RelWithDebInfo -S")
        .arg(bench.get_cache_path("sources/turbojpeg-sys/libjpeg-turbo"));
    // Lets gcc inline what it inlines in the static build.
    let configure = configure.env("CFLAGS", "-fno-semantic-interposition");
    score::print_usage("configure", configure.measure()?);
    score::print_usage(
        "build",
        bench.create_job("cmake").args("--build jpeg -j2 --target cjpeg").measure()?,
    );
    let stray_profiles =
        bench.create_job("find").args("jpeg -name gmon.out* -o -name callmon.data").output()?;
    score::check_at_most("profiles left by the build", stray_profiles.lines().count() as f64, 0.0);

    let cjpeg = bench.create_job(&bench.get_temporary_path("jpeg/cjpeg").display().to_string());
    let cjpeg = cjpeg
        .env("CALLMON_OUT", "shared")
        .args("-quality 90")
        .arg(get_or_create_image(bench, 1.0)?);
    score::print_usage("cjpeg, with no launcher", cjpeg.measure()?);
    let ours = read_column(bench, "shared", "libjpeg.so.62", "calls")?;
    score::check_at_least("calls counted in libjpeg.so", sum_column(&ours), 100_000.0);

    let reference = &WORKLOADS[3];
    reference.create_job(bench, "mcount", 1.0)?.measure()?;
    let theirs =
        read_column(bench, "gmon.out", &reference.build_executable(bench, "mcount")?, "calls")?;
    // The static build holds cjpeg's own functions too.
    let shared: Vec<_> = join_columns(&ours, &theirs).filter(|(_, a, b)| a * b > 0.0).collect();
    score::check_at_least("functions counted in both builds", shared.len() as f64, 50.0);
    score::check_equal_counts(shared.into_iter());
    Ok(())
}
