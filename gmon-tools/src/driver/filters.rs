//! Filters a profile and splits it by thread or process.

use super::matching::{match_functions, match_names};
use crate::model::*;
use crate::transform::filter::{self, FunctionSet};
use crate::transform::regroup;
use anyhow::{Result, bail, ensure};

/// Each field but `activity` (`--only`) holds the value of the option of the same name.
#[derive(Clone, Default)]
pub struct FilterOptions {
    pub thread: Vec<String>,
    pub process: Vec<String>,
    pub by_thread: bool,
    pub by_process: bool,
    pub module: Vec<String>,
    pub focus: Vec<String>,
    pub hide: Vec<String>,
    pub depth: Option<u32>,
    pub activity: Option<Activity>,
}

/// Tables can omit a module's rows; trees must fold its frames into their callers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Table,
    Tree,
}

/// Fails if `profile` has aggregated processes, for options that need per-process data.
pub fn reject_aggregated(profile: &Profile) -> Result<()> {
    ensure!(
        !profile.metadata.diagnostics.contains(&Diagnostic::ProcessesAggregated),
        "the profile has aggregated processes; create it with `callmon merge --keep-processes`"
    );
    Ok(())
}

impl FilterOptions {
    /// Returns the functions that `--module` selects.
    pub fn select_module_functions(&self, profile: &Profile) -> Result<FunctionSet> {
        let names: Vec<_> = profile.modules.iter().map(Module::name).collect();
        let selected = match_names(
            "--module",
            &self.module,
            &names.iter().map(|name| &**name).collect::<Vec<_>>(),
        )?;
        let is_selected =
            |function: &Function| function.module.is_some_and(|module| selected[module.index()]);
        Ok(profile.functions.map(|function| self.module.is_empty() || is_selected(function)))
    }

    fn filter_threads(&self, profile: &mut Profile) -> Result<()> {
        let Measurements { threads, processes, .. } = &profile.data;
        let is_tid =
            |pattern: &String| threads.iter().any(|thread| thread.tid.to_string() == *pattern);
        let (tids, patterns): (Vec<_>, Vec<_>) = self.thread.iter().cloned().partition(is_tid);
        let by_name = match_names(
            "--thread",
            &patterns,
            &threads.iter().map(|t| t.name.as_str()).collect::<Vec<_>>(),
        )?;
        let is_process = |requested: &String, process: &Process| {
            *requested == process.pid.to_string()
                || process.rank.is_some_and(|rank| *requested == format!("rank:{rank}"))
        };
        if let Some(requested) = self
            .process
            .iter()
            .find(|requested| !processes.iter().any(|p| is_process(requested, p)))
        {
            bail!(
                "--process {requested} matches nothing; `callmon flat --by-process` shows the processes"
            );
        }
        let retained = threads.iter().zip(by_name).map(|(thread, is_named)| {
            (self.thread.is_empty() || is_named || tids.contains(&thread.tid.to_string()))
                && (self.process.is_empty()
                    || self.process.iter().any(|p| is_process(p, &processes[thread.process])))
        });
        let retained = retained.collect();
        filter::retain_threads(profile, &retained);
        Ok(())
    }

    pub fn apply(&self, profile: Profile, shape: Shape) -> Result<Profile> {
        let labels = ProcessLabels::from_processes(&profile.data.processes);
        self.apply_with(profile, shape, labels)
    }

    pub fn apply_with(
        &self,
        mut profile: Profile,
        shape: Shape,
        labels: ProcessLabels,
    ) -> Result<Profile> {
        if self.by_process || !self.process.is_empty() {
            reject_aggregated(&profile)?;
        }
        if !self.thread.is_empty() || !self.process.is_empty() {
            self.filter_threads(&mut profile)?;
        }
        match self.activity {
            Some(Activity::OnCpu) => filter::retain_activity(&mut profile, Activity::OnCpu),
            Some(Activity::OffCpu) => {
                let has_off_cpu_time =
                    profile.data.costs.iter().any(|cost| cost.activity == Activity::OffCpu);
                ensure!(
                    profile.metadata.is_off_cpu_observed || has_off_cpu_time,
                    "--only waiting needs off-CPU time, and the profile has none; \
                     record it with `callmon record --wall`"
                );
                filter::retain_activity(&mut profile, Activity::OffCpu);
            }
            None => {}
        }
        if !self.focus.is_empty() {
            let selected = match_functions(&profile, "--focus", &self.focus)?;
            filter::focus_functions(&mut profile, &selected);
        }
        if !self.hide.is_empty() {
            let hidden = match_functions(&profile, "--hide", &self.hide)?;
            filter::hide_functions(&mut profile, &hidden);
        }
        if !self.module.is_empty() && shape == Shape::Tree {
            let hidden = self.select_module_functions(&profile)?.map(|retained| !retained);
            filter::hide_functions(&mut profile, &hidden);
        }
        if let Some(depth) = self.depth {
            filter::limit_depth(&mut profile, depth as usize);
        }
        if !self.by_thread && !self.by_process {
            return Ok(profile);
        }
        Ok(regroup::split_by_thread_group(profile, shape == Shape::Tree, |thread, process| {
            let parts = [
                self.by_process.then(|| labels.format_label(process)),
                self.by_thread.then(|| thread.name.clone()),
            ];
            parts.into_iter().flatten().collect::<Vec<_>>().join(": ")
        }))
    }
}
