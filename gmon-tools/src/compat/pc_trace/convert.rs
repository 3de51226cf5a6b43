//! A trace as a profile whose stacks are one frame deep.

use super::code::Code;
use super::trace::Trace;
use crate::model::*;

#[derive(Clone, Copy)]
pub enum Weight {
    /// Each row is a sample of this many cycles; without a number, of the mean gap between rows.
    Samples(Option<u64>),
    /// Each row takes the cycles until the next.
    Cycles,
}

/// Without `clock_hz`, a cycle is shown as a nanosecond.
pub fn to_profile(trace: &Trace, code: &Code, weight: Weight, clock_hz: Option<f64>) -> Profile {
    let mut builder = ProfileBuilder::default();
    let module = builder.modules.intern(code.module.clone());
    let name = code.module.name().into_owned();
    let process = Process { command: vec![name.clone()], exited: true, ..Process::default() };
    let process = builder.data.processes.push(process);
    let thread = Thread { process, tid: 0, name, count: 1, cpu_ns: 0, elapsed_ns: 0 };
    let thread = builder.data.threads.push(thread);

    let cycle_ns = clock_hz.map_or(1.0, |hz| 1e9 / hz);
    let period = match weight {
        Weight::Samples(Some(period)) => Some(period as f64),
        Weight::Samples(None) => Some(compute_mean_gap(trace)),
        Weight::Cycles => None,
    };
    for (&address, visits) in &trace.addresses {
        let function = builder.functions.intern(match code.find_function(address) {
            Some(index) => Function { module: Some(module), ..code.get_function(index) },
            None => Function::from_name(
                SyntheticFrame::Unknown.name(),
                FunctionKind::Synthetic(SyntheticFrame::Unknown),
            ),
        });
        let source =
            code.find_line(address).or(builder.functions.as_table()[function].source.clone());
        let location =
            builder.locations.intern(Location { function, address: Some(address), source });
        let stack = builder.stacks.intern(StackNode { parent: None, location });
        let cycles = period.map_or(visits.cycles as f64, |period| period * visits.rows as f64);
        let cost = StackSample::new(thread, stack, (cycles * cycle_ns).round() as u64);
        builder.data.costs.push(StackSample { samples: visits.rows, ..cost });
    }

    let notes = [
        Some(Diagnostic::ConvertedFromPcTrace),
        period.map(|period| Diagnostic::TraceRowPeriod { cycles: period.to_string() }),
        clock_hz.is_none().then_some(Diagnostic::CyclesAsNanoseconds),
    ];
    builder.metadata = Metadata {
        clock: Clock::Cycles,
        resolution_ns: period.unwrap_or(1.0) * cycle_ns,
        diagnostics: notes
            .into_iter()
            .flatten()
            .chain(trace.notes.iter().cloned().map(Diagnostic::Text))
            .collect(),
        ..Metadata::default()
    };
    builder.finish()
}

fn compute_mean_gap(trace: &Trace) -> f64 {
    let gaps = trace.count_samples().saturating_sub(1).max(1);
    (trace.sum_cycles() as f64 / gaps as f64).round().max(1.0)
}
