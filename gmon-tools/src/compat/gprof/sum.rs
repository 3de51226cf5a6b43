//! `-s`: several profiles as one gmon.sum. A count too large for its field is repeated in
//! further records, which every reader adds up.
//!
//! `callmon_format::gmon` makes bins from measured times. This keeps its inputs' own bins, units,
//! byte order and basic blocks, so the two share little but the tags.

use super::Analysis;
use super::options::FileFormat;
use crate::elf::executable::TargetLayout;
use crate::formats::gmon::{self, Gmon, Histogram};
use anyhow::{Context, Result, bail, ensure};

const MAX_BYTES: usize = 1 << 30;
const MAX_BIN_COUNT: u64 = u16::MAX as u64;

pub fn encode_sum(
    profiles: &[Gmon],
    analysis: &Analysis,
    target_layout: TargetLayout,
    format: FileFormat,
) -> Result<Vec<u8>> {
    let histograms = normalize_rates(profiles)?;
    let mut out = Output { bytes: Vec::new(), target_layout };
    match format {
        FileFormat::Auto | FileFormat::Magic => out.write_tagged(&histograms, analysis)?,
        FileFormat::Bsd | FileFormat::Bsd44 => out.write_bsd(&histograms, analysis, format)?,
    }
    Ok(out.bytes)
}

/// GNU gprof applies the first rate to all histograms, so they are brought to a common multiple.
fn normalize_rates(profiles: &[Gmon]) -> Result<Vec<Histogram>> {
    const USE_MERGE: &str = "`callmon merge` can sum these profiles";
    let mut all = gmon::merge_histograms(profiles.iter().flat_map(|gmon| &gmon.histograms));
    let multiple = |common: u32, histogram: &Histogram| {
        let (mut divisor, mut rest) = (common, histogram.rate);
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        (common / divisor).checked_mul(histogram.rate)
    };
    let rate = (all.iter().try_fold(1, multiple))
        .with_context(|| format!("the histograms have no common sampling rate; {USE_MERGE}"))?;
    for histogram in &mut all {
        let factor = u64::from(rate / std::mem::replace(&mut histogram.rate, rate));
        histogram.counts.values_mut().for_each(|count| *count = count.saturating_mul(factor));
    }
    let all = gmon::merge_histograms(&all);
    let mut by_address: Vec<_> = all.iter().collect();
    by_address.sort_by_key(|histogram| histogram.range.start);
    let fit = |a: &&Histogram, b: &&Histogram| {
        a.range.end <= b.range.start && (a.get_bin_width() - b.get_bin_width()).abs() <= 1e-6
    };
    ensure!(by_address.is_sorted_by(fit), "the histograms have different bins; {USE_MERGE}");
    Ok(all)
}

struct Output {
    bytes: Vec<u8>,
    target_layout: TargetLayout,
}

impl Output {
    fn write_uint(&mut self, length: usize, number: u64) {
        match self.target_layout.little_endian {
            true => self.bytes.extend(&number.to_le_bytes()[..length]),
            false => self.bytes.extend(&number.to_be_bytes()[8 - length..]),
        }
    }

    fn write_pointers(&mut self, pointers: [u64; 2]) {
        pointers
            .into_iter()
            .for_each(|pointer| self.write_uint(self.target_layout.pointer_bytes, pointer));
    }

    /// Splits `count` into values that fit a field of `length` bytes, one for each record of
    /// `record_bytes`.
    fn split_count(&self, count: u64, length: usize, record_bytes: usize) -> Result<Vec<u64>> {
        let max_value = u64::MAX >> (64 - 8 * length);
        let records = count.div_ceil(max_value).max(1);
        let max_records = MAX_BYTES.saturating_sub(self.bytes.len()) / record_bytes.max(1);
        ensure!(records <= max_records as u64, "the sum would exceed 1 GiB; use `callmon merge`");
        Ok((0..records).map(|record| (count - record * max_value).min(max_value)).collect())
    }

    fn write_bins(&mut self, histogram: &Histogram, already_written: u64) {
        for bin in 0..histogram.bin_count {
            let count = histogram.counts.get(&bin).copied().unwrap_or(0);
            self.write_uint(2, count.saturating_sub(already_written).min(MAX_BIN_COUNT));
        }
    }

    fn write_arcs(&mut self, analysis: &Analysis, tag: &[u8], count_bytes: usize) -> Result<()> {
        let Analysis { graph, table, .. } = analysis;
        for arc in graph.nodes.iter().flat_map(|node| graph.list_newest_first(&node.outgoing)) {
            for count in self.split_count(arc.count, count_bytes, 24)? {
                self.bytes.extend(tag);
                self.write_pointers([arc.caller, arc.callee].map(|end| table.symbols[end].address));
                self.write_uint(count_bytes, count);
            }
        }
        Ok(())
    }

    fn write_tagged(&mut self, histograms: &[Histogram], analysis: &Analysis) -> Result<()> {
        self.bytes.extend(gmon::MAGIC);
        self.write_uint(4, 1);
        self.bytes.extend([0; 12]);
        for histogram in histograms {
            let max_count = histogram.counts.values().copied().max().unwrap_or(0);
            let records =
                self.split_count(max_count, 2, 41 + 2 * histogram.bin_count as usize)?.len();
            for record in 0..records as u64 {
                self.bytes.push(0);
                self.write_pointers([histogram.range.start, histogram.range.end]);
                self.write_uint(4, histogram.bin_count.into());
                self.write_uint(4, histogram.rate.into());
                self.bytes.extend(histogram.unit.name.bytes().chain([0; 15]).take(15));
                self.bytes.push(histogram.unit.letter);
                self.write_bins(histogram, record * MAX_BIN_COUNT);
            }
        }
        self.write_arcs(analysis, &[1], 4)?;
        let mut blocks = Vec::new();
        for block in analysis.graph.nodes.iter().flat_map(|node| &node.blocks) {
            let parts = self.split_count(block.count, self.target_layout.pointer_bytes, 16)?;
            blocks.extend(parts.into_iter().map(|count| [block.address, count]));
        }
        if !blocks.is_empty() {
            self.bytes.push(2);
            self.write_uint(4, blocks.len() as u64);
            blocks.into_iter().for_each(|block| self.write_pointers(block));
        }
        Ok(())
    }

    fn write_bsd(
        &mut self,
        all: &[Histogram],
        analysis: &Analysis,
        format: FileFormat,
    ) -> Result<()> {
        let histogram = match all {
            [only] if only.counts.values().all(|&count| count <= MAX_BIN_COUNT) => only,
            _ => bail!("the BSD layouts cannot hold this many samples; omit -O"),
        };
        let has_rate = format == FileFormat::Bsd44 || histogram.rate != gmon::OLD_BSD_RATE;
        let header_bytes =
            2 * self.target_layout.pointer_bytes as u64 + if has_rate { 24 } else { 4 };
        self.write_pointers([histogram.range.start, histogram.range.end]);
        self.write_uint(4, header_bytes + 2 * u64::from(histogram.bin_count));
        if has_rate {
            self.write_uint(4, gmon::BSD44_VERSION);
            self.write_uint(4, histogram.rate.into());
            self.bytes.extend([0; 12]);
        }
        self.write_bins(histogram, 0);
        self.write_arcs(analysis, &[], self.target_layout.pointer_bytes)
    }
}
