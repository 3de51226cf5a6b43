//! gmon.out files with synthetic data, for real executables.

use super::split_fields;
use crate::harness::{Sandbox, run_checked};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Tagged,
    OldBsd,
    Bsd44,
}

#[derive(Clone)]
pub struct GmonFile {
    pub functions: BTreeMap<String, u64>,
    pub range: Range<u64>,
    pub bins: Vec<u16>,
    pub rate: u32,
    pub arcs: Vec<(u64, u64, u64)>,
    pub blocks: Vec<(u64, u64)>,
    pointer_bytes: usize,
    big_endian: bool,
}

impl GmonFile {
    /// An empty profile of the sandbox's a.out, with two bytes to a bin.
    pub fn new(sandbox: &Sandbox) -> Self {
        let listing = run_checked(sandbox.create_command("nm").args(["--defined-only", "a.out"]));
        let symbols = listing.lines().map(split_fields).filter(|fields| "tT".contains(fields[1]));
        let address = |field: &str| u64::from_str_radix(field, 16).unwrap() & !1;
        let functions: BTreeMap<_, _> = symbols.map(|c| (c[2].to_owned(), address(c[0]))).collect();
        let (low, high) = (functions.values().min().unwrap(), functions.values().max().unwrap());
        let elf = std::fs::read(sandbox.get_path("a.out")).unwrap();
        Self {
            range: *low..high + 64,
            bins: vec![0; (high + 64 - low) as usize / 2],
            functions,
            rate: 100,
            arcs: Vec::new(),
            blocks: Vec::new(),
            pointer_bytes: 4 * usize::from(elf[4]),
            big_endian: elf[5] == 2,
        }
    }

    pub fn add_samples(&mut self, address: u64, samples: u16) {
        let span = self.range.end - self.range.start;
        let bin = (address - self.range.start) * self.bins.len() as u64 / span;
        self.bins[bin as usize] += samples;
    }

    pub fn with_time(mut self, function: &str, samples: u16) -> Self {
        self.add_samples(self.functions[function] + 6, samples);
        self
    }

    pub fn with_calls(mut self, caller: &str, callee: &str, count: u64) -> Self {
        self.arcs.push((self.functions[caller] + 6, self.functions[callee] + 4, count));
        self
    }

    pub fn save(&self, sandbox: &Sandbox, name: &str, layout: Layout) {
        std::fs::write(sandbox.get_path(name), self.encode_file(layout)).unwrap();
    }

    fn encode_uint(&self, length: usize, value: u64) -> Vec<u8> {
        match self.big_endian {
            true => value.to_be_bytes()[8 - length..].to_vec(),
            false => value.to_le_bytes()[..length].to_vec(),
        }
    }

    pub fn encode_file(&self, layout: Layout) -> Vec<u8> {
        let (word, pointer) =
            (|v| self.encode_uint(4, v), |v| self.encode_uint(self.pointer_bytes, v));
        let (range, rate) = ([self.range.start, self.range.end].map(pointer), self.rate.into());
        let bins: Vec<u8> =
            self.bins.iter().flat_map(|&bin| self.encode_uint(2, bin.into())).collect();
        let size = |fields| word((2 * self.pointer_bytes + fields + bins.len()) as u64);
        let mut parts = match layout {
            Layout::Tagged => vec![
                [&b"gmon"[..], &word(1), &[0; 13], &range.concat()].concat(),
                [word(self.bins.len() as u64), word(rate)].concat(),
                b"seconds\0\0\0\0\0\0\0\0s".to_vec(),
            ],
            Layout::OldBsd => vec![range.concat(), size(4)],
            Layout::Bsd44 => vec![range.concat(), size(24), word(0x51879), word(rate), vec![0; 12]],
        };
        parts.push(bins);
        parts.extend(self.arcs.iter().map(|&(from, to, count)| match layout {
            Layout::Tagged => [vec![1], pointer(from), pointer(to), word(count)].concat(),
            _ => [from, to, count].map(pointer).concat(),
        }));
        if layout == Layout::Tagged && !self.blocks.is_empty() {
            parts.extend([vec![2], word(self.blocks.len() as u64)]);
            parts.extend(
                self.blocks.iter().map(|&(offset, count)| [offset, count].map(pointer).concat()),
            );
        }
        parts.concat()
    }
}
