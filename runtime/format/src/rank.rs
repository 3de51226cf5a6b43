//! Finds a process's rank in a parallel job from its environment.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    pub number: u32,
    pub job_size: Option<u32>,
    pub launcher: JobLauncher,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobLauncher {
    OpenMpi,
    /// The `mpirun` of MPICH and Intel MPI.
    Hydra,
    Flux,
    Slurm,
    /// Any other server of PMIx or PMI.
    Pmix,
    Pmi,
}

impl Rank {
    /// `get_number` returns the numeric value of an environment variable.
    ///
    /// Launchers nest, and each passes on the variables of the outer ones. `mpirun` runs inside
    /// a scheduler's job, and the generic PMI variables can come from either.
    pub fn select(get_number: impl Fn(&str) -> Option<u32>) -> Option<Self> {
        use JobLauncher::*;
        let read_rank = |launcher, rank_variable, size_variable| {
            let job_size = get_number(size_variable);
            Some(Self { number: get_number(rank_variable)?, job_size, launcher })
        };
        let is_set = |name| get_number(name).is_some();
        // A batch script has a rank too, but no siblings: they are what it starts.
        let is_batch_script = is_set("SLURM_JOB_ID") && !is_set("SLURM_STEP_ID");
        let slurm =
            read_rank(Slurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS").filter(|_| !is_batch_script);
        // If the step had set PMI_RANK, PMI_SIZE would be its task count.
        let is_pmi_inherited =
            |step: &Self| step.job_size > Some(1) && step.job_size != get_number("PMI_SIZE");
        read_rank(OpenMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
            .or_else(|| {
                read_rank(Hydra, "PMI_RANK", "PMI_SIZE").filter(|_| is_set("MPI_LOCALRANKID"))
            })
            .or_else(|| read_rank(Flux, "FLUX_TASK_RANK", "FLUX_JOB_SIZE"))
            .or_else(|| {
                let number = get_number("PMIX_RANK")?;
                let step = slurm.filter(|step| step.number == number && step.job_size > Some(1));
                Some(step.unwrap_or(Self { number, job_size: None, launcher: Pmix }))
            })
            .or(slurm.filter(is_pmi_inherited))
            .or_else(|| read_rank(Pmi, "PMI_RANK", "PMI_SIZE"))
            .or(slurm)
    }
}

#[cfg(test)]
mod tests {
    use super::Rank;

    #[test]
    fn the_innermost_launcher_decides_the_rank() {
        for (environment, expected) in [
            (
                "PMI_RANK=0 PMI_SIZE=1 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4",
                Some((3, Some(4))),
            ),
            ("PMI_RANK=0 PMI_SIZE=1 PMIX_RANK=3", Some((3, None))),
            ("PMI_RANK=0 PMI_SIZE=1 SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4", Some((3, Some(4)))),
            (
                "PMIX_RANK=1 SLURM_PROCID=1 PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1",
                Some((5, Some(8))),
            ),
            ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMI_RANK=2 PMI_SIZE=4", Some((2, Some(4)))),
            ("SLURM_PROCID=0 SLURM_JOB_ID=7", None),
            ("", None),
        ] {
            let rank = Rank::select(|name| {
                let mut entries = environment.split(' ');
                entries.find_map(|it| it.strip_prefix(name)?.strip_prefix('='))?.parse().ok()
            });
            assert_eq!(rank.map(|it| (it.number, it.job_size)), expected, "{environment}");
        }
    }
}
