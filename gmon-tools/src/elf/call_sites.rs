//! DWARF call-site entries, which tell an indirect tail call from a computed `goto`.

use addr2line::gimli::{self, AttributeValue, EndianSlice, LittleEndian};
use object::{Object, ObjectSection};
use rustc_hash::FxHashSet;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// Parses a compilation unit on the first query for one of its addresses.
pub struct CallSites<'a> {
    dwarf: gimli::Dwarf<Slice<'a>>,
    unit_ranges: OnceCell<Vec<(Range<u64>, gimli::DebugInfoOffset)>>,
    entries: RefCell<Entries>,
}

#[derive(Default)]
struct Entries {
    parsed_units: FxHashSet<gimli::DebugInfoOffset>,
    /// The start of each address range of the functions whose tail calls all have an entry.
    complete_functions: FxHashSet<u64>,
    /// The address after each tail jump.
    tail_call_ends: FxHashSet<u64>,
}

impl<'a> CallSites<'a> {
    /// Compressed sections are ignored: decompression would dominate the time of a report.
    pub fn new(file: &object::File<'a>) -> Self {
        let read_section = |id: gimli::SectionId| {
            let data = file.section_by_name(id.name()).and_then(|it| it.compressed_data().ok());
            let data = data.filter(|data| data.format == object::CompressionFormat::None);
            Ok::<_, std::convert::Infallible>(Slice::new(
                data.map_or(&[], |it| it.data),
                LittleEndian,
            ))
        };
        let Ok(dwarf) = gimli::Dwarf::load(read_section);
        Self { dwarf, unit_ranges: OnceCell::new(), entries: RefCell::default() }
    }

    /// Whether the compiler states that the jump before `jump_end`, in the function or `.cold` part
    /// that starts at `function`, is not a tail call.
    pub fn excludes_tail_call(&self, function: u64, jump_end: u64) -> bool {
        let ranges = self.unit_ranges.get_or_init(|| self.read_unit_ranges().unwrap_or_default());
        let index = ranges.partition_point(|(range, _)| range.start <= function);
        let Some((_, unit)) = ranges[..index].last().filter(|it| it.0.contains(&function)) else {
            return false;
        };
        let mut entries = self.entries.borrow_mut();
        if entries.parsed_units.insert(*unit) && self.parse_unit(*unit, &mut entries).is_err() {
            // The entries of the last function are incomplete.
            entries.complete_functions.clear();
        }
        entries.complete_functions.contains(&function)
            && !entries.tail_call_ends.contains(&jump_end)
    }

    fn read_unit_ranges(&self) -> gimli::Result<Vec<(Range<u64>, gimli::DebugInfoOffset)>> {
        let (mut ranges, mut headers) = (Vec::new(), self.dwarf.debug_aranges.headers());
        while let Some(header) = headers.next()? {
            let mut entries = header.entries();
            while let Some(entry) = entries.next()? {
                ranges.push((entry.range().begin..entry.range().end, header.debug_info_offset()));
            }
        }
        ranges.sort_by_key(|(range, _)| range.start);
        Ok(ranges)
    }

    fn parse_unit(
        &self,
        offset: gimli::DebugInfoOffset,
        entries: &mut Entries,
    ) -> gimli::Result<()> {
        let unit = self.dwarf.unit(self.dwarf.debug_info.header_from_offset(offset)?)?;
        let mut cursor = unit.entries_raw(None)?;
        while !cursor.is_empty() {
            let offset = cursor.next_offset();
            let Some(abbreviation) = cursor.read_abbreviation()? else { continue };
            cursor.skip_attributes(abbreviation.attributes())?;
            let has_attribute = |names: &[gimli::DwAt]| {
                abbreviation.attributes().iter().any(|it| names.contains(&it.name()))
            };
            match abbreviation.tag() {
                gimli::DW_TAG_compile_unit => {
                    // clang omits the entries of some indirect calls, yet sets DW_AT_call_all_calls.
                    let producer = unit.entry(offset)?.attr_value(gimli::DW_AT_producer);
                    let producer =
                        producer.map(|it| self.dwarf.attr_string(&unit, it)).transpose()?;
                    if !producer.is_some_and(|name| name.starts_with(b"GNU ")) {
                        break;
                    }
                }
                gimli::DW_TAG_subprogram if has_attribute(&COMPLETENESS_FLAGS) => {
                    let mut ranges = self.dwarf.die_ranges(&unit, &unit.entry(offset)?)?;
                    while let Some(range) = ranges.next()? {
                        entries.complete_functions.insert(range.begin);
                    }
                }
                gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site
                    if has_attribute(&TAIL_CALL_FLAGS) =>
                {
                    let entry = unit.entry(offset)?;
                    let end = entry.attr_value(gimli::DW_AT_call_return_pc);
                    if let Some(AttributeValue::Addr(end)) =
                        end.or(entry.attr_value(gimli::DW_AT_low_pc))
                    {
                        entries.tail_call_ends.insert(end);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

const TAIL_CALL_FLAGS: [gimli::DwAt; 2] = [gimli::DW_AT_call_tail_call, gimli::DW_AT_GNU_tail_call];
const COMPLETENESS_FLAGS: [gimli::DwAt; 4] = [
    gimli::DW_AT_call_all_calls,
    gimli::DW_AT_call_all_tail_calls,
    gimli::DW_AT_GNU_all_call_sites,
    gimli::DW_AT_GNU_all_tail_call_sites,
];
