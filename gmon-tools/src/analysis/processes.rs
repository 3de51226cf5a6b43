//! Distinguishes a job's worker processes from its launchers and wrappers.

use crate::model::*;
use rustc_hash::FxHashSet;

/// Programs that can run a command that is not in their arguments, for example from a script.
const LAUNCHERS: &[&str] =
    &["sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "make", "mpirun", "mpiexec", "srun"];

/// Whether each image called `exec`, so that its process continues in a later one.
pub fn find_replaced_images(processes: &Table<ProcessId, Process>) -> Table<ProcessId, bool> {
    let mut images: Vec<_> = processes.entries().collect();
    images.sort_by_key(|(_, image)| (&image.host, image.pid, image.started_unix_ns));
    let mut is_replaced = processes.map(|_| false);
    for ((id, image), (_, next)) in images.iter().zip(images.iter().skip(1)) {
        is_replaced[*id] = image.pid != 0 && (&image.host, image.pid) == (&next.host, next.pid);
    }
    is_replaced
}

fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether each thread is in a worker process. Launchers would put 0 in every minimum.
pub fn find_worker_threads(data: &Measurements) -> Table<ThreadId, bool> {
    let mut has_calls = data.processes.map(|_| false);
    data.arcs.iter().for_each(|arc| has_calls[data.threads[arc.thread].process] = true);
    let is_replaced = find_replaced_images(&data.processes);
    let programs: FxHashSet<_> =
        data.processes.iter().filter_map(|process| process.command.first()).collect();
    let is_wrapper = |id: ProcessId| {
        let starts_others = |(program, arguments): (&String, &[String])| {
            LAUNCHERS.contains(&get_file_name(program))
                || arguments
                    .iter()
                    .any(|argument| argument != program && programs.contains(argument))
        };
        !has_calls[id]
            && (is_replaced[id]
                || data.processes[id].command.split_first().is_some_and(starts_others))
    };
    let priorities: Table<ProcessId, _> = data
        .processes
        .entries()
        .map(|(id, process)| (has_calls[id], !is_wrapper(id), process.rank.is_some()))
        .collect();
    let highest = data.threads.iter().map(|thread| priorities[thread.process]).max();
    data.threads.map(|thread| Some(priorities[thread.process]) == highest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uninstrumented_ranks_are_distinguished_from_wrappers() {
        let mut data = Measurements::default();
        let images = [
            (1, "/bin/sh job.sh"),
            (2, "env A=1 app"),
            (2, "./app"),
            (3, "timeout 9 ./app"),
            (4, "./app"),
        ];
        for (started_unix_ns, (pid, command)) in (0..).zip(images) {
            let command = command.split(' ').map(str::to_owned).collect();
            let process = data.processes.push(Process {
                pid,
                command,
                started_unix_ns,
                rank: Some(0),
                ..Process::default()
            });
            data.threads.push(Thread {
                process,
                tid: pid,
                name: String::new(),
                count: 1,
                cpu_ns: 0,
                elapsed_ns: 0,
            });
        }
        assert_eq!(find_worker_threads(&data).to_vec(), [false, false, true, false, true]);
    }
}
