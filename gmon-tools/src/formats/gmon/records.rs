//! What a gmon.out holds. Every address is a link-time address.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    #[default]
    Tagged,
    OldBsd,
    Bsd44,
    /// What glibc's loader writes under `LD_PROFILE`.
    Loader,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gmon {
    pub layout: Layout,
    /// 0 in the BSD layouts, which have none.
    pub version: u32,
    pub histograms: Vec<Histogram>,
    pub arcs: Vec<ArcRecord>,
    pub block_records: Vec<Vec<Block>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Histogram {
    pub range: Range<u64>,
    pub bin_count: u32,
    /// Samples per unit; never 0.
    pub rate: u32,
    pub unit: Unit,
    /// The bins that are not empty.
    pub counts: BTreeMap<u32, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    pub name: String,
    pub letter: u8,
}

impl Unit {
    pub fn seconds() -> Self {
        Self { name: "seconds".into(), letter: b's' }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArcRecord {
    /// Somewhere in the caller: glibc rounds the return address down. 0 if outside the module.
    pub from: u64,
    pub to: u64,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: u64,
    pub count: u64,
}

impl Histogram {
    /// The width of a bin in halfwords, the format's unit of address. glibc's is just under 2.
    pub fn get_bin_width(&self) -> f64 {
        ((self.range.end - self.range.start) / 2) as f64 / f64::from(self.bin_count.max(1))
    }

    /// The addresses and the count of each bin that has samples. No range is empty.
    pub fn list_bins(&self) -> impl Iterator<Item = (Range<u64>, u64)> {
        let scale = self.get_bin_width();
        let edge = move |bin: u32| match scale * f64::from(bin) {
            halfwords if scale < 1.0 => self.range.start.saturating_add((halfwords * 2.0) as u64),
            halfwords => (self.range.start / 2 + halfwords as u64).saturating_mul(2),
        };
        self.counts.iter().map(move |(&bin, &count)| {
            let start = edge(bin).min(u64::MAX - 1);
            (start..edge(bin + 1).max(start + 1), count)
        })
    }
}

/// Adds up the records that have the same bins and rate, in order of first appearance.
pub fn merge_histograms<'a>(records: impl IntoIterator<Item = &'a Histogram>) -> Vec<Histogram> {
    let mut sums: Vec<Histogram> = Vec::new();
    let mut indices = rustc_hash::FxHashMap::default();
    for record in records {
        let key = (record.range.clone(), record.bin_count, record.rate);
        let index = *indices.entry(key).or_insert(sums.len());
        match sums.get_mut(index) {
            None => sums.push(record.clone()),
            Some(sum) => {
                for (&bin, count) in &record.counts {
                    *sum.counts.entry(bin).or_default() += count;
                }
            }
        }
    }
    sums
}
