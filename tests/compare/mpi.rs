use crate::harness::{CALLMON, Sandbox, get_function_row, run_checked};

const MPIRUN: [&str; 3] = ["mpirun.mpich", "-n", "4"];
const RECORD: [&str; 6] = [CALLMON, "record", "--wall", "-o", "run", "--"];

fn check_job(launchers: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.compile("mpicc.mpich", "live/ranks.c", "ranks", &["-O2", "-pg"]);
    run_checked(sandbox.create_command(launchers[0]).args(&launchers[1..]).arg("./ranks"));

    let names = sandbox.get_path("run").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let names: Vec<_> = names.filter_map(|name| name.into_string().ok()).collect();
    for rank in 0..4 {
        let is_rank_file =
            |name: &&String| name.starts_with("ranks.") && name.contains(&format!(".rank{rank}."));
        assert_eq!(names.iter().filter(is_rank_file).count(), 1, "{names:?}");
    }
    assert_eq!(get_function_row(&sandbox.run_json_report(&["flat", "run"]), "step")["calls"], 1000);
    let rank_report = sandbox.run_json_report(&["flat", "run", "--process", "rank:2"]);
    assert_eq!(get_function_row(&rank_report, "step")["calls"], 300);

    sandbox.run_callmon(&["merge", "run", "-o", "job"]);
    for profile in ["run", "job"] {
        let imbalance = sandbox.run_json_report(&["flat", profile, "--spread", "process"]);
        let calls = |name| {
            ["min_calls", "mean_calls", "max_calls"]
                .map(|it| &get_function_row(&imbalance, name)[it])
        };
        assert_eq!(calls("step"), [100.0, 250.0, 400.0]);
        assert_eq!(calls("report"), [0.0, 0.25, 1.0]);
        assert_eq!(get_function_row(&imbalance, "step")["max_calls_in"], "ranks rank 3");
    }
}

#[test]
fn one_launcher_around_mpirun_gives_one_run() {
    check_job(&[&RECORD[..], &MPIRUN].concat());
}

#[test]
fn a_launcher_for_each_rank_gives_one_run() {
    check_job(&[&MPIRUN[..], &RECORD].concat());
}

#[test]
fn force_removes_the_extra_ranks_of_a_larger_job() {
    let sandbox = Sandbox::new();
    sandbox.compile("mpicc.mpich", "live/ranks.c", "ranks", &["-O2", "-pg"]);
    for (ranks, calls) in [("4", 1000), ("2", 300)] {
        let record = ["-n", ranks, CALLMON, "record", "--force", "-o", "run", "--", "./ranks"];
        run_checked(sandbox.create_command(MPIRUN[0]).args(record));
        assert_eq!(
            get_function_row(&sandbox.run_json_report(&["flat", "run"]), "step")["calls"],
            calls
        );
    }
}
