//! Generated inputs. They are the same on every machine.

use anyhow::Result;
use std::fs::File;
use std::io::{BufWriter, Write};

#[derive(Default)]
pub struct Random(u64);

impl Random {
    pub fn next_below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % limit
    }
}

fn write_file(path: &str, contents: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    contents(&mut out)?;
    Ok(out.flush()?)
}

/// A PPM image with gradients, edges and noise, which compresses like a photograph.
pub fn write_image(path: &str, width: usize, height: usize) -> Result<()> {
    let mut random = Random::default();
    write_file(path, |out| {
        write!(out, "P6\n{width} {height}\n255\n")?;
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            let edge = (x / 97 + y / 61) % 3 * 25;
            let pixel = [x / 5, y / 3, (x + y) / 7].map(|ramp| (ramp % 340).abs_diff(170) + edge);
            let noise = random.next_below(24) as usize;
            out.write_all(&pixel.map(|value| (value + noise) as u8))?;
        }
        Ok(())
    })
}

/// A 64-bit gmon.out: samples per four bytes from address 0, and arcs of (from, to, count).
pub fn write_gmon(
    path: &str,
    bins: &[u16],
    arcs: impl Iterator<Item = (u64, u64, u32)>,
) -> Result<()> {
    write_file(path, |out| {
        out.write_all(b"gmon\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0")?;
        out.write_all(&[0, 4 * bins.len() as u64].map(u64::to_le_bytes).concat())?;
        out.write_all(&[bins.len() as u32, 100].map(u32::to_le_bytes).concat())?;
        out.write_all(b"seconds\0\0\0\0\0\0\0\0s")?;
        bins.iter().try_for_each(|bin| out.write_all(&bin.to_le_bytes()))?;
        for (from, to, count) in arcs {
            out.write_all(
                &[&[1], &from.to_le_bytes()[..], &to.to_le_bytes(), &count.to_le_bytes()].concat(),
            )?;
        }
        Ok(())
    })
}

/// Where `write_large_program` must be linked, and the size of each of its functions.
pub const TEXT_ADDRESS: u64 = 0x10000;
const FUNCTION_SIZE: u64 = 32;

/// Assembly for a program that consists only of empty functions.
pub fn write_large_program(path: &str, functions: u64) -> Result<()> {
    write_file(path, |out| {
        for name in (0..functions).map(|i| format!("function_{i}")).chain(["_start".into()]) {
            writeln!(out, ".globl {name}\n.type {name}, @function\n{name}: .skip {FUNCTION_SIZE}")?;
            writeln!(out, ".size {name}, {FUNCTION_SIZE}")?;
        }
        Ok(())
    })
}

/// A gmon.out for that program: 9.5 arcs per function, to later functions. One arc in fifty has a
/// random target, which creates cycles. GNU gprof is much faster if functions call only their
/// neighbours.
pub fn write_large_profile(path: &str, functions: u64) -> Result<()> {
    let mut random = Random::default();
    let address = |function: u64| TEXT_ADDRESS + function * FUNCTION_SIZE + 8;
    let mut bins = vec![0; address(functions) as usize / 4];
    for function in 0..functions {
        bins[address(function) as usize / 4] = random.next_below(20) as u16;
    }
    let arcs = (0..functions * 19 / 2).map(|arc| {
        let from = arc % functions;
        let to = match random.next_below(50) {
            0 => random.next_below(functions),
            _ => from + random.next_below(functions - from),
        };
        (address(from), address(to), 1 + random.next_below(1000) as u32)
    });
    write_gmon(path, &bins, arcs)
}

/// A hardware trace through the first thousand functions of `write_large_program`.
pub fn write_pc_trace(path: &str, rows: u64) -> Result<()> {
    let (mut random, mut cycles) = (Random::default(), 0);
    write_file(path, |out| {
        writeln!(out, "Program Address,Cycles,Trace Status")?;
        for _ in 0..rows {
            let address = TEXT_ADDRESS + random.next_below(1000 * FUNCTION_SIZE / 4) * 4;
            let stall = if random.next_below(10) == 0 { 1 + random.next_below(40) } else { 0 };
            let status = if stall > 0 { "Pipeline stall" } else { "" };
            writeln!(out, "0x{address:08x},{cycles},{status}")?;
            cycles += stall.max(1);
        }
        Ok(())
    })
}
