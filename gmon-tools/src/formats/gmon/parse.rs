//! The four layouts of a gmon.out. P is a pointer, and nothing is padded.
//!
//! ```text
//! tagged   "gmon", u32 version, 12 spare bytes, then records, each after a one-byte tag:
//!          0  low P, high P, u32 bins, u32 rate, 15-byte unit, its letter, u16 per bin
//!          1  from P, to P, u32 count
//!          2  u32 n, n times (address P, count P)
//! loader   the same header with version 0x1ffff, u32 0, a histogram, u32 1, u32 n, n arcs
//! old BSD  low P, high P, u32 size with bins, u16 per bin, then (from P, to P, count P)...
//! 4.4BSD   the same, with u32 0x51879, u32 rate and 12 spare bytes after the size
//! ```

use super::records::{ArcRecord, Block, Gmon, Histogram, Layout, Unit};
use crate::elf::executable::TargetLayout;
use anyhow::{Result, bail, ensure};
use std::ops::Range;

pub const MAGIC: &[u8] = b"gmon";
pub const BSD44_VERSION: u64 = 0x51879;
pub const OLD_BSD_RATE: u32 = 100;
const LOADER_VERSION: u32 = 0x1ffff;

pub fn parse_gmon(bytes: &[u8], target_layout: TargetLayout) -> Result<Gmon> {
    ensure!(!bytes.is_empty(), "the file is empty or was truncated; run the program again");
    let input = Parser { bytes, offset: 0, target_layout };
    if !bytes.starts_with(MAGIC) && !MAGIC.starts_with(bytes) {
        return input.parse_bsd();
    }
    // gprof expects a u32 before the basic blocks, but glibc writes a size_t there.
    input
        .parse_tagged(4)
        .or_else(|error| input.parse_tagged(target_layout.pointer_bytes).or(Err(error)))
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    bytes: &'a [u8],
    offset: usize,
    target_layout: TargetLayout,
}

impl<'a> Parser<'a> {
    fn get_remaining(&self) -> &'a [u8] {
        &self.bytes[self.offset..]
    }

    fn read_bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        let Some(taken) = self.get_remaining().get(..length) else {
            bail!(
                "the file is truncated: it ends at byte {}, inside a record; \
                 copy it again, or run the program again with free disk space",
                self.bytes.len()
            );
        };
        self.offset += length;
        Ok(taken)
    }

    fn read_uint(&mut self, length: usize) -> Result<u64> {
        let digits = self.read_bytes(length)?.iter();
        let shift_in = |number: u64, &digit: &u8| number << 8 | u64::from(digit);
        Ok(match self.target_layout.little_endian {
            true => digits.rfold(0, shift_in),
            false => digits.fold(0, shift_in),
        })
    }

    fn read_u32(&mut self) -> Result<u32> {
        Ok(self.read_uint(4)? as u32)
    }

    fn read_pointer(&mut self) -> Result<u64> {
        self.read_uint(self.target_layout.pointer_bytes)
    }

    fn skip_string(&mut self) -> Result<()> {
        while self.read_uint(1)? != 0 {}
        Ok(())
    }

    fn parse_tagged(mut self, block_count_bytes: usize) -> Result<Gmon> {
        self.read_bytes(MAGIC.len())?;
        let mut gmon = Gmon { version: self.read_u32()?, ..Gmon::default() };
        self.read_bytes(12)?;
        match gmon.version {
            0 | 1 => {}
            LOADER_VERSION => return self.parse_loader(gmon),
            other => bail!("it has version {other} of the gmon format; only 0 and 1 exist"),
        }
        while !self.get_remaining().is_empty() {
            match self.read_uint(1)? {
                0 => gmon.histograms.push(self.parse_histogram()?),
                1 => gmon.arcs.push(self.parse_arc(4)?),
                2 if gmon.version == 0 => gmon.block_records.push(self.parse_version_0_blocks()?),
                2 => gmon.block_records.push(self.parse_blocks(block_count_bytes)?),
                tag => bail!(
                    "the file is corrupt: byte {} is the unknown tag {tag}; run the program again",
                    self.offset - 1
                ),
            }
        }
        Ok(gmon)
    }

    fn parse_histogram(&mut self) -> Result<Histogram> {
        let range = self.read_pointer()?..self.read_pointer()?;
        let (bin_count, rate) = (self.read_u32()?, self.read_u32()?);
        let name = self.read_bytes(15)?.split(|&byte| byte == 0).next().unwrap_or_default();
        let unit = Unit { name: name.escape_ascii().to_string(), letter: self.read_bytes(1)?[0] };
        self.parse_bins(range, bin_count, rate, unit)
    }

    fn parse_bins(
        &mut self,
        range: Range<u64>,
        count: u32,
        rate: u32,
        unit: Unit,
    ) -> Result<Histogram> {
        let (bins, _) = self.read_bytes((count as usize).saturating_mul(2))?.as_chunks();
        ensure!(range.start <= range.end, "the file is corrupt: a histogram ends before it starts");
        ensure!(rate != 0, "the file is corrupt: a histogram has a sampling rate of 0");
        let decode =
            if self.target_layout.little_endian { u16::from_le_bytes } else { u16::from_be_bytes };
        let nonzero = (0..count).zip(bins).filter(|(_, bin)| **bin != [0, 0]);
        let counts = nonzero.map(|(index, &bin)| (index, decode(bin).into())).collect();
        Ok(Histogram { range, bin_count: count, rate, unit, counts })
    }

    fn parse_arc(&mut self, count_bytes: usize) -> Result<ArcRecord> {
        let (from, to) = (self.read_pointer()?, self.read_pointer()?);
        Ok(ArcRecord { from, to, count: self.read_uint(count_bytes)? })
    }

    fn parse_blocks(&mut self, count_bytes: usize) -> Result<Vec<Block>> {
        (0..self.read_uint(count_bytes)?)
            .map(|_| Ok(Block { address: self.read_pointer()?, count: self.read_pointer()? }))
            .collect()
    }

    /// These also name each block's file, function and line, which the executable also provides.
    fn parse_version_0_blocks(&mut self) -> Result<Vec<Block>> {
        let blocks = self.read_u32()?;
        self.skip_string()?;
        let block = |_| {
            let (count, address) = (self.read_pointer()?, self.read_pointer()?);
            self.skip_string()?;
            self.skip_string()?;
            self.read_u32()?;
            Ok(Block { address, count })
        };
        (0..blocks).map(block).collect()
    }

    fn parse_loader(mut self, mut gmon: Gmon) -> Result<Gmon> {
        ensure!(self.read_u32()? == 0, "the file is corrupt: it does not start with a histogram");
        let histogram = self.parse_histogram()?;
        ensure!(self.read_u32()? == 1, "the file is corrupt: no arcs follow the histogram");
        let base = histogram.range.start;
        // The loader goes on counting new arcs after it has stopped storing them.
        for _ in 0..self.read_u32()? {
            let ArcRecord { from, to, count } = self.parse_arc(4)?;
            if count == 0 && to == 0 {
                break;
            }
            let from = if from == 0 { 0 } else { base.wrapping_add(from) };
            gmon.arcs.push(ArcRecord { from, to: base.wrapping_add(to), count });
        }
        Ok(Gmon { layout: Layout::Loader, histograms: vec![histogram], ..gmon })
    }

    fn parse_bsd(mut self) -> Result<Gmon> {
        const NOT_GMON: &str = "it is neither a gmon.out nor a callmon profile";
        ensure!(self.bytes.len() >= 2 * self.target_layout.pointer_bytes + 4, NOT_GMON);
        let range = self.read_pointer()?..self.read_pointer()?;
        let size = self.read_u32()? as usize;
        let (mut layout, mut rate) = (Layout::OldBsd, OLD_BSD_RATE);
        if { self }.read_uint(4).is_ok_and(|version| version == BSD44_VERSION) {
            self.read_bytes(4)?;
            (layout, rate) = (Layout::Bsd44, self.read_u32()?);
            self.read_bytes(12)?;
        }
        // Without a magic number, only a plausible header identifies this layout.
        let bins =
            size.checked_sub(self.offset).filter(|bytes| bytes % 2 == 0).map(|bytes| bytes / 2);
        let span = range.end.checked_sub(range.start).filter(|&span| span < 1 << 32);
        let (Some(bins), Some(span)) = (bins, span) else { bail!(NOT_GMON) };
        ensure!(bins as u64 <= span && (layout == Layout::Bsd44 || bins < 1 << 27), NOT_GMON);

        let histograms = vec![self.parse_bins(range, bins as u32, rate, Unit::seconds())?];
        let mut gmon = Gmon { layout, histograms, ..Gmon::default() };
        while !self.get_remaining().is_empty() {
            gmon.arcs.push(self.parse_arc(self.target_layout.pointer_bytes)?);
        }
        Ok(gmon)
    }
}
