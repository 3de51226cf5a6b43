//! A trace's samples by function, and its stalls by instruction.

use super::code::Code;
use super::trace::{AddressTotals, Trace};
use crate::model::{Function, SourceLine};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Below this, a share of 10% is uncertain by more than a fifth of itself.
const MIN_RELIABLE_SAMPLES: u64 = 1000;
/// About what the probe's buffer holds.
const RECOMMENDED_SAMPLES: u64 = 5000;

pub struct FunctionRow {
    /// `None` for the addresses outside every function.
    pub function: Option<Function>,
    pub samples: u64,
}

pub struct StallRow {
    pub address: u64,
    pub function: Option<Function>,
    pub source: Option<SourceLine>,
    pub visits: AddressTotals,
}

impl StallRow {
    /// Over the executions that stalled, as TI defines it.
    pub fn compute_mean(&self) -> f64 {
        self.visits.stall_cycles as f64 / self.visits.stalls as f64
    }
}

impl Trace {
    pub fn count_samples(&self) -> u64 {
        self.addresses.values().map(|visits| visits.rows).sum()
    }

    pub fn sum_cycles(&self) -> u64 {
        self.addresses.values().map(|visits| visits.cycles).fold(0, u64::saturating_add)
    }

    /// Warns if the functions do not match the trace. Drops unknown addresses if `drop_unknown`.
    pub fn check_addresses(&mut self, code: &Code, drop_unknown: bool) {
        let unknown = self.addresses.iter().filter(|&(&address, _)| !code.covers(address));
        let (unknown, all) =
            (unknown.map(|(_, visits)| visits.rows).sum::<u64>(), self.count_samples());
        if unknown == all {
            let note = "no address is in a function; are the trace and the functions of one build?";
            self.notes.push(note.into());
        }
        if drop_unknown && unknown > 0 {
            self.addresses.retain(|&address, _| code.covers(address));
            self.notes.push(format!("{unknown} of {all} rows are in no function and are omitted"));
        }
    }

    pub fn check_status(&mut self) {
        if !self.has_status {
            let note = "without a Trace Status column, every gap of more than one cycle counts \
                as a stall; this is an approximation";
            self.notes.push(note.into());
        } else if self.addresses.values().all(|visits| visits.stalls == 0) {
            self.notes.push("no row has the status `Pipeline stall`".into());
        }
    }

    pub fn check_sample_count(&mut self, period: Option<u64>) {
        let samples = self.count_samples();
        if samples >= MIN_RELIABLE_SAMPLES {
            return;
        }
        let cycles = period.map_or(self.sum_cycles(), |period| period.saturating_mul(samples));
        let advice = match cycles / RECOMMENDED_SAMPLES {
            0 if cycles > 0 => "trace a longer run, even at a period of 1".into(),
            0 => format!("divide the sampling period by {}", RECOMMENDED_SAMPLES / samples.max(1)),
            better => format!("a period of about {better} cycles would give {RECOMMENDED_SAMPLES}"),
        };
        self.notes.push(format!("too few samples ({samples}) for reliable shares; {advice}"));
    }
}

/// Most samples first.
pub fn sum_by_function(trace: &Trace, code: &Code) -> Vec<FunctionRow> {
    let mut sums: BTreeMap<Option<usize>, u64> = BTreeMap::new();
    for (&address, visits) in &trace.addresses {
        *sums.entry(code.find_function(address)).or_default() += visits.rows;
    }
    let row = |(index, samples): (Option<usize>, u64)| FunctionRow {
        function: index.map(|index| code.get_function(index)),
        samples,
    };
    let mut rows: Vec<_> = sums.into_iter().map(row).collect();
    rows.sort_by_key(|row| (Reverse(row.samples), row.function.is_none()));
    rows
}

/// In order of address.
pub fn list_stalls(trace: &Trace, code: &Code, min_mean: f64) -> Vec<StallRow> {
    let stalled = trace.addresses.iter().filter(|(_, visits)| visits.stalls > 0);
    let row = |(&address, &visits): (&u64, &AddressTotals)| {
        let function = code.find_function(address).map(|index| code.get_function(index));
        let file = || Some(SourceLine { line: 0, ..function.as_ref()?.source.clone()? });
        StallRow { address, source: code.find_line(address).or_else(file), function, visits }
    };
    stalled.map(row).filter(|row| row.compute_mean() >= min_mean).collect()
}
