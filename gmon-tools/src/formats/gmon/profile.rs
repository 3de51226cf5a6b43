//! The records of a gmon.out as a profile whose stacks are one frame deep.

use super::records::{Gmon, Histogram, Layout, merge_histograms};
use crate::elf::executable::Executable;
use crate::model::*;
use std::ops::Range;

/// glibc's bins drift by less than this from where the header puts them.
const DRIFT_BYTES: u64 = 16;

pub fn convert_to_profile(gmon: &Gmon, executable: &Executable) -> RawProfile {
    let mut builder = Builder::new(gmon, executable);
    let functions = executable.list_function_ranges();
    for histogram in merge_histograms(&gmon.histograms) {
        builder.add_histogram(&histogram, &functions);
    }
    for arc in gmon.arcs.iter().filter(|arc| arc.count > 0) {
        // A caller stays as it is: rounded down, it may be its function's first byte.
        let caller = executable.has_code_at(arc.from).then(|| builder.intern_location(arc.from));
        let (thread, callee) = (builder.thread, builder.intern_location(arc.to));
        builder.profile.data.arcs.push(CallArc::new(thread, caller, callee, arc.count));
    }
    let Builder { mut profile, locations, stacks, .. } = builder;
    (profile.locations, profile.data.stacks) = (locations.into_table(), stacks.into_table());
    profile.metadata.diagnostics.extend(list_diagnostics(gmon));
    profile
}

fn list_diagnostics(gmon: &Gmon) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    if gmon.histograms.is_empty() {
        diagnostics.push(Diagnostic::GmonWithoutHistogram);
    }
    if let Some(other) = gmon.histograms.iter().find(|histogram| histogram.unit.name != "seconds") {
        let unit = &other.unit.name;
        diagnostics.push(Diagnostic::GmonUnit { unit: unit.to_string() });
    }
    if !gmon.block_records.is_empty() {
        diagnostics.push(Diagnostic::GmonBlockCountsOmitted);
    }
    if gmon.layout == Layout::Loader {
        diagnostics.push(Diagnostic::GmonCountsPltOnly);
    }
    diagnostics
}

struct Builder<'a> {
    executable: &'a Executable,
    profile: RawProfile,
    module: ModuleId,
    thread: ThreadId,
    locations: Interner<LocationId, RawLocation>,
    stacks: Interner<StackId, StackNode>,
}

impl<'a> Builder<'a> {
    fn new(gmon: &Gmon, executable: &'a Executable) -> Self {
        let mut profile = RawProfile::default();
        let path = &executable.path;
        let module = profile.modules.push(Module {
            path: std::path::absolute(path).unwrap_or_else(|_| path.clone()),
            build_id: executable.build_id.clone(),
            is_executable: gmon.layout != Layout::Loader,
            is_32_bit: executable.target_layout.pointer_bytes == 4,
            ..Module::default()
        });
        let command = vec![path.display().to_string()];
        let process = Process { command, exited: true, ..Process::default() };
        let process = profile.data.processes.push(process);
        let name = path.file_name().unwrap_or_default().display().to_string();
        let thread = Thread { process, tid: 0, name, count: 1, cpu_ns: 0, elapsed_ns: 0 };
        let thread = profile.data.threads.push(thread);
        let (locations, stacks) = Default::default();
        Self { executable, profile, module, thread, locations, stacks }
    }

    fn intern_location(&mut self, address: u64) -> LocationId {
        self.locations.intern(match self.executable.has_code_at(address) {
            true => RawLocation::Code { module: self.module, address },
            false => RawLocation::Synthetic(SyntheticFrame::Unknown),
        })
    }

    /// Splits each bin among functions in proportion to their bytes in it, preserving its total.
    fn add_histogram(&mut self, histogram: &Histogram, functions: &[Range<u64>]) {
        let period_ns = 1e9 / f64::from(histogram.rate);
        self.profile.metadata.resolution_ns = self.profile.metadata.resolution_ns.max(period_ns);
        for (bin, count) in histogram.list_bins() {
            let ns = (count as f64 * period_ns).round() as u64;
            let share = |total: u64, piece: &Range<u64>| {
                let until = |address: u64| {
                    u128::from(total) * u128::from(address - bin.start)
                        / u128::from(bin.end - bin.start)
                };
                (until(piece.end) - until(piece.start)) as u64
            };
            for (piece, address) in split_bin(&bin, functions) {
                self.add_cost(address, share(ns, &piece), share(count, &piece));
            }
        }
    }

    fn add_cost(&mut self, address: u64, self_ns: u64, samples: u64) {
        let location = self.intern_location(address);
        let stack = self.stacks.intern(StackNode { parent: None, location });
        self.profile
            .data
            .costs
            .push(StackSample { samples, ..StackSample::new(self.thread, stack, self_ns) });
    }
}

/// Splits a bin where functions start, and gives each piece the address that it is attributed to.
fn split_bin(bin: &Range<u64>, functions: &[Range<u64>]) -> Vec<(Range<u64>, u64)> {
    let first = functions.partition_point(|function| function.start <= bin.start);
    let inside = functions[first..].iter().map(|f| f.start).take_while(|&start| start < bin.end);
    let boundaries: Vec<u64> = [bin.start].into_iter().chain(inside).chain([bin.end]).collect();
    let mut pieces: Vec<_> =
        boundaries.windows(2).map(|pair| (pair[0]..pair[1], pair[0])).collect();
    // Padding never runs: samples just past a function's end belong to that function.
    if let Some(before) = functions[..first].last().filter(|before| !before.is_empty())
        && bin.start.checked_sub(before.end).is_some_and(|gap| gap < DRIFT_BYTES)
    {
        pieces[0].1 = before.end - 1;
    }
    pieces
}
