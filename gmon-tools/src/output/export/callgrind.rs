//! Callgrind's text format, for KCachegrind and `callgrind_annotate`.
//!
//! Its readers take a function's total from the calls into it. So a call carries only the cost
//! for which the callee was not already on the stack, and a `[root]` calls the outermost frames.

use super::{build_unique_names, format_header_lines};
use crate::analysis::call_graph::{CallGraph, sum_root_calls};
use crate::analysis::metric::Metric;
use crate::analysis::overview::Overview;
use crate::analysis::source::list_hottest_sites;
use crate::analysis::tree::CallTree;
use crate::analysis::values::MetricValues;
use crate::model::*;
use crate::output::render::text::{escape_control_chars, format_command_line};
use rustc_hash::FxHashMap;

use std::io::{self, Write};

struct Writer<'a> {
    out: &'a mut dyn Write,
    profile: &'a Profile,
    metrics: Vec<Metric>,
    function_names: Table<FunctionId, String>,
    /// The name compression ids of the objects, files and functions already written.
    name_ids: [FxHashMap<String, usize>; 3],
}

const UNKNOWN: &str = "???";

impl Writer<'_> {
    fn write_costs(
        &mut self,
        start: impl std::fmt::Display,
        values: &MetricValues,
    ) -> io::Result<()> {
        write!(self.out, "{start}")?;
        self.metrics
            .iter()
            .try_for_each(|metric| write!(self.out, " {}", metric.get_value(values)))?;
        writeln!(self.out)
    }

    /// Writes an object, a file and a function under `keys`.
    fn write_names(&mut self, keys: [&str; 3], names: [&str; 3]) -> io::Result<()> {
        for ((key, name), name_ids) in keys.into_iter().zip(names).zip(&mut self.name_ids) {
            if let Some(name_id) = name_ids.get(name) {
                writeln!(self.out, "{key}=({name_id})")?;
                continue;
            }
            name_ids.insert(name.to_owned(), name_ids.len() + 1);
            let text = escape_control_chars(if name.trim().is_empty() { UNKNOWN } else { name });
            writeln!(self.out, "{key}=({}) {text}", name_ids.len())?;
        }
        Ok(())
    }

    fn write_function(&mut self, keys: [&str; 3], id: FunctionId) -> io::Result<()> {
        let Function { module, source, group, .. } = &self.profile.functions[id];
        let name = &self.function_names[id];
        let object = module.map(|module| self.profile.modules[module].path.to_string_lossy());
        let file = source.as_ref().map_or(UNKNOWN, |source_line| &source_line.file);
        let name = group.as_ref().map_or(name.clone(), |group| format!("{name} [{group}]"));
        self.write_names(keys, [object.as_deref().unwrap_or(UNKNOWN), file, &name])
    }

    /// Readers treat the cost after `calls=0` as the caller's self cost, so uncounted calls are 1.
    fn write_call(
        &mut self,
        line: u32,
        callee: FunctionId,
        calls: u64,
        cost: &MetricValues,
    ) -> io::Result<()> {
        self.write_function(["cob", "cfi", "cfn"], callee)?;
        let target = self.profile.functions[callee]
            .source
            .as_ref()
            .map_or(0, |source_line| source_line.line);
        writeln!(self.out, "calls={} {target}", calls.max(1))?;
        self.write_costs(line, cost)
    }

    fn write_header(&mut self, overview: &Overview) -> io::Result<()> {
        writeln!(self.out, "# callgrind format\nversion: 1\ncreator: callmon")?;
        if !overview.command.is_empty() {
            writeln!(self.out, "cmd: {}", format_command_line(&overview.command))?;
        }
        format_header_lines(overview)
            .iter()
            .try_for_each(|line| writeln!(self.out, "desc: {line}"))?;
        let event = |metric: &Metric| match metric {
            Metric::Event { name, .. } => name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
            time => format!("{}_ns", time.name()),
        };
        let events: Vec<_> = self.metrics.iter().map(event).collect();
        writeln!(self.out, "positions: line\nevents: {}", events.join(" "))?;
        self.write_costs("summary:", &overview.total)
    }

    fn write_root(&mut self, tree: &CallTree) -> io::Result<()> {
        let entries = sum_root_calls(self.profile, tree);
        self.write_names(["ob", "fl", "fn"], [UNKNOWN, UNKNOWN, "[root]"])?;
        entries
            .iter()
            .try_for_each(|(&callee, (calls, cost))| self.write_call(0, callee, *calls, cost))
    }
}

/// Code inlined from another file gets line 0: readers would split the function by file.
fn get_line(profile: &Profile, site: LocationId) -> u32 {
    let Location { function, source, .. } = &profile.locations[site];
    let both = source.as_ref().zip(profile.functions[*function].source.as_ref());
    both.filter(|(source_line, start)| source_line.file == start.file)
        .map_or(0, |(source_line, _)| source_line.line)
}

/// The call line of each caller and callee pair: the one with the most calls, if counted.
fn find_call_lines(profile: &Profile) -> FxHashMap<(FunctionId, FunctionId), u32> {
    let Measurements { stacks, arcs, .. } = &profile.data;
    let mut arcs: Vec<_> = arcs.iter().collect();
    arcs.sort_by_key(|arc| arc.calls);
    let sampled =
        stacks.iter().filter_map(|node| Some((stacks[node.parent?].location, node.location)));
    let counted = arcs.into_iter().filter_map(|arc| Some((arc.caller?, arc.callee)));
    let get_function = |site: LocationId| profile.locations[site].function;
    let entry = |(from, to)| ((get_function(from), get_function(to)), get_line(profile, from));
    sampled.chain(counted).map(entry).collect()
}

pub fn write(out: &mut dyn Write, profile: &Profile, overview: &Overview) -> io::Result<()> {
    let tree = CallTree::from_profile(profile);
    let (graph, call_lines) = (CallGraph::from_profile(profile, &tree), find_call_lines(profile));
    let mut self_costs = profile.functions.map(|_| Vec::new());
    for (site, self_values) in list_hottest_sites(profile) {
        self_costs[profile.locations[site].function].push((get_line(profile, site), self_values));
    }
    let (metrics, function_names) = (Metric::list_available(overview), build_unique_names(profile));
    let mut writer = Writer { out, profile, metrics, function_names, name_ids: Default::default() };
    writer.write_header(overview)?;
    writer.write_root(&tree)?;
    for (id, self_costs) in self_costs.entries() {
        if self_costs.is_empty() && graph.callees(id).next().is_none() {
            continue;
        }
        writer.write_function(["ob", "fl", "fn"], id)?;
        self_costs
            .iter()
            .try_for_each(|(line, self_values)| writer.write_costs(line, self_values))?;
        for edge in graph.callees(id) {
            let line = call_lines.get(&(id, edge.callee)).copied().unwrap_or(0);
            writer.write_call(line, edge.callee, edge.calls.unwrap_or(0), &edge.outermost)?;
        }
    }
    Ok(())
}
