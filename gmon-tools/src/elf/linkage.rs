//! GOT slots, PLT stubs and exported functions.

use super::branches::InstructionSet;
use super::symbols::{SymbolType, get_section_range, read_dynamic_symbols};
use object::RelocationTarget;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable};
use rustc_hash::FxHashMap;
use std::ops::Range;

pub const PLT_SECTIONS: [&str; 4] = [".plt", ".plt.got", ".plt.sec", ".iplt"];

/// What the dynamic linker stores at an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SlotValue<'a> {
    Symbol(&'a str),
    Address(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Export {
    Function(u64),
    Ifunc,
}

/// Arm files give `Arm`; their mapping symbols select Thumb.
pub fn find_instruction_set(file: &object::File<'_>) -> Option<InstructionSet> {
    match file.architecture() {
        Architecture::X86_64 => Some(InstructionSet::X86_64),
        Architecture::Aarch64 => Some(InstructionSet::Aarch64),
        Architecture::Arm if file.is_little_endian() => Some(InstructionSet::Arm),
        _ => None,
    }
}

pub fn find_section_range(file: &object::File<'_>, name: &str) -> Option<Range<u64>> {
    file.section_by_name(name).as_ref().map(get_section_range)
}

/// The dynamic relocations of the GOT, by slot address.
pub fn read_slots<'a>(file: &object::File<'a>) -> FxHashMap<u64, SlotValue<'a>> {
    let ranges =
        [".got", ".got.plt"].map(|name| find_section_range(file, name).unwrap_or_default());
    let symbols = file.dynamic_symbol_table();
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let slots = relocations.filter(|(slot, _)| ranges.iter().any(|range| range.contains(slot)));
    let read_value = |(slot, relocation): (u64, object::Relocation)| {
        let value = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                SlotValue::Symbol(symbols.as_ref()?.symbol_by_index(index).ok()?.name().ok()?)
            }
            _ => SlotValue::Address(relocation.addend() as u64),
        };
        Some((slot, value))
    };
    slots.filter_map(read_value).collect()
}

/// The address range of each PLT stub and the symbol that it imports, which is empty for a local ifunc.
pub fn read_stubs<'a>(file: &object::File<'a>) -> Vec<(Range<u64>, &'a str)> {
    let Some(instruction_set) = find_instruction_set(file) else { return Vec::new() };
    let slots = read_slots(file);
    let mut named_stubs = Vec::new();
    for section in PLT_SECTIONS.into_iter().filter_map(|name| file.section_by_name(name)) {
        let stubs =
            instruction_set.decode_stubs(section.data().unwrap_or_default(), section.address());
        let section_end = get_section_range(&section).end;
        let ends = stubs.iter().skip(1).map(|stub| stub.address).chain([section_end]);
        for (stub, end) in stubs.iter().zip(ends) {
            match slots.get(&stub.slot) {
                Some(&SlotValue::Symbol(name)) => named_stubs.push((stub.address..end, name)),
                _ => named_stubs.push((stub.address..end, "")),
            }
        }
    }
    named_stubs
}

/// A versioned symbol can have several definitions.
pub fn read_exports<'a>(file: &object::File<'a>) -> FxHashMap<&'a [u8], Vec<Export>> {
    let mut exports = FxHashMap::<_, Vec<_>>::default();
    for symbol in read_dynamic_symbols(file).filter(|symbol| !symbol.is_undefined) {
        let export = match symbol.symbol_type {
            SymbolType::Function => Export::Function(symbol.address),
            SymbolType::Ifunc => Export::Ifunc,
            _ => continue,
        };
        exports.entry(symbol.name).or_default().push(export);
    }
    exports
}
