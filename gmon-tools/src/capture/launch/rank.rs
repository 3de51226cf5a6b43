//! Determines which files of a run belong to this launcher. Each rank of a job has its own.

use crate::formats::runs;
use callmon_format::rank::Rank;
use rustix::process::Pid;
use std::path::{Path, PathBuf};

/// Returns `None` unless this process can have sibling ranks.
pub fn get_own_rank() -> Option<Rank> {
    Rank::select(|name| std::env::var(name).ok()?.trim().parse().ok())
        .filter(|rank| rank.job_size != Some(1))
}

/// The parent process, if it assigned our rank. A shell that merely inherited the rank can start
/// any number of unrelated recordings.
pub fn find_job_launcher() -> Option<Pid> {
    let (rank, parent) = (get_own_rank()?, rustix::process::getppid()?);
    let environment = std::fs::read(format!("/proc/{parent}/environ")).unwrap_or_default();
    let environment = String::from_utf8_lossy(&environment);
    let parent_rank = Rank::select(|name| {
        let mut entries = environment.split('\0');
        entries.find_map(|it| it.strip_prefix(name)?.strip_prefix('='))?.trim().parse().ok()
    });
    (parent_rank != Some(rank)).then_some(parent)
}

/// Rank 0 also owns the files that no rank of this job can have written.
fn owns_file(own: Rank, file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    // PROGRAM.HOST.rankN.PID
    let rank = name.split('.').nth(2).and_then(|part| part.strip_prefix("rank"));
    match rank.and_then(|digits| digits.parse::<u32>().ok()) {
        Some(rank) if own.job_size.is_none_or(|size| rank < size) => rank == own.number,
        _ => own.number == 0,
    }
}

/// The recorded files of a run, except those of sibling ranks, which may be running.
pub fn list_own_files(run: &Path) -> Vec<PathBuf> {
    let (mut files, rank) = (runs::list_profile_files(run).unwrap_or_default(), get_own_rank());
    files.retain(|file| rank.is_none_or(|it| owns_file(it, file)) && !runs::is_saved_profile(file));
    files
}
