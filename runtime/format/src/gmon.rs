//! Writes gmon.out in the tagged format, with no count too large for it.
//!
//! Readers add up repeated records, so a count that does not fit is written in pieces.
//! Sums of other programs' files, in any layout, are written by the tool's `gprof/sum.rs`.

const HISTOGRAM_TAG: u8 = 0;
const ARC_TAG: u8 = 1;
/// gprof works in units of two bytes, so narrower bins would be miscounted.
const BIN_BYTES: u64 = 2;
/// Only blocks of code that have samples get a histogram.
const BIN_COUNT: usize = 1024;
const BLOCK_BYTES: u64 = BIN_COUNT as u64 * BIN_BYTES;
/// No real run comes near this; it bounds the output for a corrupt profile.
const MAX_CALLS: u64 = 1 << 50;

/// Time at a link-time address of the executable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sample {
    pub address: u64,
    pub nanoseconds: u64,
}

pub struct Writer<W> {
    write: W,
    pointer_bytes: usize,
}

impl<W: FnMut(&[u8])> Writer<W> {
    /// Writes the header and the histogram. `resolution_ns` bounds the rate that it claims.
    pub fn new(write: W, pointer_bytes: usize, samples: &mut [Sample], resolution_ns: u64) -> Self {
        let mut writer = Self { write, pointer_bytes };
        (writer.write)(b"gmon\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0");
        samples.sort_unstable();
        writer.write_histogram(samples, choose_rate(samples, resolution_ns));
        // Without any arc, gprof refuses to print a call graph.
        writer.write_arc_record(0, 0, 0);
        writer
    }

    pub fn write_arc(&mut self, caller: u64, callee: u64, calls: u64) {
        let mut remaining = calls.min(MAX_CALLS);
        while remaining > 0 {
            let piece = u32::try_from(remaining).unwrap_or(u32::MAX);
            self.write_arc_record(caller, callee, piece);
            remaining -= u64::from(piece);
        }
    }

    fn write_arc_record(&mut self, caller: u64, callee: u64, calls: u32) {
        self.write_tagged_pair(ARC_TAG, caller, callee);
        (self.write)(&calls.to_le_bytes());
    }

    fn write_tagged_pair(&mut self, tag: u8, first: u64, second: u64) {
        (self.write)(&[tag]);
        (self.write)(&first.to_le_bytes()[..self.pointer_bytes]);
        (self.write)(&second.to_le_bytes()[..self.pointer_bytes]);
    }

    fn write_histogram(&mut self, samples: &[Sample], rate: u32) {
        let period_ns = 1_000_000_000 / u64::from(rate);
        let samples = if samples.is_empty() { &[Sample::default()] } else { samples };
        // Carrying each remainder on keeps every function's sum within one sample.
        let mut carried_ns = period_ns / 2;
        for block in samples.chunk_by(|a, b| a.address / BLOCK_BYTES == b.address / BLOCK_BYTES) {
            let mut bins = [0u32; BIN_COUNT];
            for sample in block {
                let nanoseconds = sample.nanoseconds.saturating_add(carried_ns);
                let bin = &mut bins[(sample.address % BLOCK_BYTES / BIN_BYTES) as usize];
                *bin =
                    bin.saturating_add(u32::try_from(nanoseconds / period_ns).unwrap_or(u32::MAX));
                carried_ns = nanoseconds % period_ns;
            }
            self.write_block(block[0].address / BLOCK_BYTES * BLOCK_BYTES, &mut bins, rate);
        }
    }

    fn write_block(&mut self, start: u64, bins: &mut [u32; BIN_COUNT], rate: u32) {
        loop {
            self.write_tagged_pair(HISTOGRAM_TAG, start, start.wrapping_add(BLOCK_BYTES));
            (self.write)(&(BIN_COUNT as u32).to_le_bytes());
            (self.write)(&rate.to_le_bytes());
            (self.write)(b"seconds\0\0\0\0\0\0\0\0s");
            let mut bytes = [[0; 2]; BIN_COUNT];
            for (bin, bytes) in bins.iter_mut().zip(&mut bytes) {
                let piece = u16::try_from(*bin).unwrap_or(u16::MAX);
                *bytes = piece.to_le_bytes();
                *bin -= u32::from(piece);
            }
            (self.write)(bytes.as_flattened());
            if bins.iter().all(|&bin| bin == 0) {
                return;
            }
        }
    }
}

/// The finest rate that the clock justifies and that needs few repeats.
fn choose_rate(samples: &[Sample], resolution_ns: u64) -> u32 {
    let total_ns =
        samples.iter().fold(0, |sum: u64, sample| sum.saturating_add(sample.nanoseconds));
    let is_suitable = |rate: &u32| {
        let period_ns = 1_000_000_000 / u64::from(*rate);
        period_ns * 10 > resolution_ns && total_ns / period_ns < 1 << 22
    };
    [1_000_000, 100_000, 10_000].into_iter().find(is_suitable).unwrap_or(1_000)
}
