//! The labels of processes in reports.

use super::Process;

#[derive(Clone, Copy, Debug)]
pub struct ProcessLabels {
    has_hosts: bool,
    has_pids: bool,
}

impl ProcessLabels {
    /// Uses only the program and the rank, which are stable across runs.
    pub const ACROSS_RUNS: Self = Self { has_hosts: false, has_pids: false };

    /// Selects labels that are distinct among `processes`.
    pub fn from_processes(processes: &[Process]) -> Self {
        let has_hosts = processes.windows(2).any(|pair| pair[0].host != pair[1].host);
        Self { has_hosts, has_pids: true }
    }

    pub fn format_label(self, process: &Process) -> String {
        let Process { command, rank, host, pid, .. } = process;
        let program = command.first().and_then(|path| path.rsplit('/').next()).unwrap_or("process");
        match rank {
            Some(rank) => format!("{program} rank {rank}"),
            None if self.has_hosts => format!("{host}: {program} pid {pid}"),
            None if self.has_pids => format!("{program} pid {pid}"),
            None => program.to_owned(),
        }
    }
}
