//! Checks whether an executable wrote a gmon.out. The format records no identity, so this looks for
//! mismatches, and accepts files from unknown writers.

use super::records::{ArcRecord, Gmon, Histogram, Layout};
use crate::elf::executable::Executable;
use object::Architecture;
use std::collections::BTreeSet;

/// Returns the reason why `executable` cannot have written `gmon`, if any.
pub fn find_mismatch(gmon: &Gmon, executable: &Executable) -> Option<String> {
    let mut callees: BTreeSet<u64> =
        gmon.arcs.iter().map(|arc| arc.to).filter(|&to| to != 0).collect();
    let touches_code = callees.iter().any(|&callee| executable.has_code_at(callee))
        || gmon.histograms.iter().any(|histogram| executable.has_code_in(&histogram.range));
    let has_samples = gmon.histograms.iter().any(|histogram| !histogram.counts.is_empty());
    if !touches_code && (has_samples || !callees.is_empty()) {
        return Some("none of its addresses is in that file's code".into());
    }

    let histogram = gmon.histograms.first()?;
    let writer = identify_writer(gmon, histogram, executable)?;
    // glibc records calls into libraries too, with addresses beyond the histogram.
    callees.retain(|callee| writer == Writer::Callmon || histogram.range.contains(callee));
    let functions = executable.list_function_ranges();
    let offset = |&callee: &u64| {
        let before = functions.partition_point(|function| function.start <= callee);
        Some(callee - functions[before.checked_sub(1)?].start)
    };
    let is_plausible = |callee: &u64| match writer {
        _ if offset(callee) == Some(0) => true,
        Writer::Loader => offset(callee) == Some(1),
        Writer::Glibc => may_follow_call(executable, *callee),
        Writer::Callmon => [0, 1]
            .iter()
            .any(|&adjustment| may_follow_call(executable, callee.wrapping_add(adjustment))),
    };
    let unmatched_count = callees.iter().filter(|callee| !is_plausible(callee)).count();
    // Tools that synthesize a file identify each callee by its start plus a constant.
    let is_synthetic = match Vec::from_iter(callees.iter().map(offset).collect::<BTreeSet<_>>())[..]
    {
        [] => histogram.range.end % 16 == 0,
        [Some(0)] => true,
        [Some(offset)] => {
            unmatched_count > 0 && offset <= 16 && (callees.len() > 1 || offset % 4 == 0)
        }
        _ => false,
    };
    if is_synthetic {
        return None;
    }
    let other_size =
        (writer == Writer::Glibc).then(|| describe_size_mismatch(histogram, executable));
    other_size.flatten().or_else(|| {
        let callee_count = callees.len();
        (unmatched_count * 4 > callee_count).then(|| {
            format!("{unmatched_count} of the {callee_count} functions it calls are not there")
        })
    })
}

/// The writers whose conventions are known.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Writer {
    Glibc,
    Loader,
    Callmon,
}

fn identify_writer(gmon: &Gmon, histogram: &Histogram, executable: &Executable) -> Option<Writer> {
    let starts_with_dummy = gmon.arcs.first() == Some(&ArcRecord { from: 0, to: 0, count: 0 });
    match gmon.layout {
        Layout::Loader => Some(Writer::Loader),
        Layout::OldBsd | Layout::Bsd44 => None,
        Layout::Tagged if executable.is_stripped => None,
        Layout::Tagged if is_from_glibc(gmon, histogram, executable) => Some(Writer::Glibc),
        Layout::Tagged => {
            (starts_with_dummy && histogram.get_bin_width() == 1.0).then_some(Writer::Callmon)
        }
    }
}

/// glibc's histogram ends where the code does, unless the program chose a range of its own.
fn describe_size_mismatch(histogram: &Histogram, executable: &Executable) -> Option<String> {
    let (recorded, actual) = (&histogram.range, executable.profiled_range.as_ref()?);
    (recorded.start == actual.start && recorded.end.abs_diff(actual.end) >= 4)
        .then(|| format!("its program's code ended at {:#x}, not {:#x}", recorded.end, actual.end))
}

/// glibc writes one histogram of two bytes per four of code, and rounds callers down.
fn is_from_glibc(gmon: &Gmon, histogram: &Histogram, executable: &Executable) -> bool {
    let pointer = executable.target_layout.pointer_bytes as u64;
    let (start, span) = (histogram.range.start, histogram.range.end - histogram.range.start);
    gmon.histograms.len() == 1
        && (span / 2).next_multiple_of(pointer) == 2 * u64::from(histogram.bin_count)
        && gmon.arcs.iter().all(|arc| arc.from.wrapping_sub(start) % (2 * pointer) == 0)
}

/// glibc identifies a callee by the return address of its call to the hook.
fn may_follow_call(executable: &Executable, address: u64) -> bool {
    let before = |length| executable.read_code(address.saturating_sub(length)..address);
    match executable.architecture {
        // Direct, through the GOT, or through a register in the large code model.
        Architecture::X86_64 | Architecture::X86_64_X32 | Architecture::I386 => matches!(
            before(6),
            Some(
                [_, 0xe8, ..]
                    | [0xff, 0x15 | 0x90..=0x97, ..]
                    | [0xe8, .., 0x90]
                    | [.., 0xff, 0xd0..=0xd7]
            )
        ),
        // `bl` or `blr`.
        Architecture::Aarch64 => matches!(before(4), Some([.., 0x94..=0x97] | [.., 0x3f, 0xd6])),
        // `bl` or `blx`, in Arm or Thumb code.
        Architecture::Arm if executable.target_layout.little_endian => matches!(
            executable.read_code((address & !1).saturating_sub(4)..address & !1),
            Some([.., 0xeb | 0xfa | 0xfb] | [_, 0xf0..=0xf7, _, 0xc0..=0xff])
        ),
        _ => executable.has_code_at(address),
    }
}
