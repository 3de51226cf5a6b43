//! The filters that all reports share.

use crate::driver::filters::FilterOptions;
use crate::model::Activity;

#[derive(clap::Args, Clone, Default)]
#[command(
    next_help_heading = "Filters (a NAME is an exact or shortened name, or else a regular expression)"
)]
pub struct Filters {
    /// Only the threads of this name or id
    #[arg(long, value_name = "NAME")]
    pub thread: Vec<String>,
    /// Only the process of this pid, or of this rank as `rank:N`
    #[arg(long, value_name = "PID")]
    pub process: Vec<String>,
    /// Report each thread name separately
    #[arg(long)]
    pub by_thread: bool,
    /// Report each process separately
    #[arg(long)]
    pub by_process: bool,
    /// Only the functions of this executable or library
    #[arg(long, value_name = "NAME")]
    pub module: Vec<String>,
    /// Only the stacks that pass through this function
    #[arg(long, value_name = "NAME")]
    pub focus: Vec<String>,
    /// Omit this function, and attribute its time to its caller
    #[arg(long, value_name = "NAME")]
    pub hide: Vec<String>,
    /// Limit stacks to N frames, and attribute deeper time to the frame at depth N
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub depth: Option<u32>,
    /// Only on-CPU (running) or off-CPU (waiting) time, in a run recorded with --wall
    #[arg(long, value_enum, value_name = "KIND")]
    pub only: Option<Only>,
}

#[derive(clap::ValueEnum, Clone, Copy)]
pub enum Only {
    Running,
    Waiting,
}

impl Filters {
    pub fn to_options(&self) -> FilterOptions {
        let Self { thread, process, by_thread, by_process, module, focus, hide, depth, only } =
            self.clone();
        let activity = only.map(|only| match only {
            Only::Running => Activity::OnCpu,
            Only::Waiting => Activity::OffCpu,
        });
        FilterOptions {
            thread,
            process,
            by_thread,
            by_process,
            module,
            focus,
            hide,
            depth,
            activity,
        }
    }
}
