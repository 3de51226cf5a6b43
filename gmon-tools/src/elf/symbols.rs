//! Decodes the entries of `.symtab` and `.dynsym`. Every user of ELF symbols selects from these.

use object::elf::{SHF_EXECINSTR, STT_GNU_IFUNC};
use object::{Architecture, Object, ObjectSection, ObjectSymbol};
use object::{SectionFlags, SymbolFlags, SymbolKind};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolType {
    Function,
    /// The resolver of an indirect function.
    Ifunc,
    Data,
    ThreadLocal,
    /// An assembly label or an Arm mapping symbol.
    Untyped,
}

/// The ordinal and the name of an `STT_FILE` symbol.
pub type SourceFile<'a> = (usize, &'a str);

#[derive(Clone, Debug)]
pub struct ElfSymbol<'a> {
    /// Not empty. Borrowed from the file's string table.
    pub name: &'a [u8],
    /// Without the Thumb bit.
    pub address: u64,
    pub size: u64,
    pub symbol_type: SymbolType,
    pub is_thumb: bool,
    pub is_weak: bool,
    pub is_undefined: bool,
    /// `Some` for a local symbol, and `None` for a global or weak one.
    pub local_file: Option<SourceFile<'a>>,
    /// The address range of its section.
    pub section: Option<Range<u64>>,
    pub is_in_code: bool,
}

impl ElfSymbol<'_> {
    pub fn is_function(&self) -> bool {
        matches!(self.symbol_type, SymbolType::Function | SymbolType::Ifunc)
    }
}

pub fn read_static_symbols<'a>(file: &object::File<'a>) -> impl Iterator<Item = ElfSymbol<'a>> {
    decode_symbols(file, file.symbols())
}

pub fn read_dynamic_symbols<'a>(file: &object::File<'a>) -> impl Iterator<Item = ElfSymbol<'a>> {
    decode_symbols(file, file.dynamic_symbols())
}

pub fn read_all_symbols<'a>(file: &object::File<'a>) -> impl Iterator<Item = ElfSymbol<'a>> {
    decode_symbols(file, file.symbols().chain(file.dynamic_symbols()))
}

/// Tests the flag and not the section type, which is `SHT_NOBITS` in a separate debug file.
pub fn is_code_section(section: &object::Section) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_EXECINSTR))
}

pub fn get_section_range(section: &object::Section) -> Range<u64> {
    section.address()..section.address().saturating_add(section.size())
}

/// Skips section, file and unnamed symbols.
fn decode_symbols<'a: 'f, 'f>(
    file: &'f object::File<'a>,
    symbols: impl Iterator<Item = object::Symbol<'a, 'f>>,
) -> impl Iterator<Item = ElfSymbol<'a>> {
    let is_arm = file.architecture() == Architecture::Arm;
    let mut source_file = (0, "");
    symbols.filter_map(move |symbol| {
        let is_ifunc = matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if st_info.st_type() == STT_GNU_IFUNC);
        let symbol_type = match symbol.kind() {
            SymbolKind::File => {
                source_file = (source_file.0 + 1, symbol.name().unwrap_or_default());
                return None;
            }
            SymbolKind::Section => return None,
            SymbolKind::Text if is_ifunc => SymbolType::Ifunc,
            SymbolKind::Text => SymbolType::Function,
            SymbolKind::Data => SymbolType::Data,
            SymbolKind::Tls => SymbolType::ThreadLocal,
            _ => SymbolType::Untyped,
        };
        let is_thumb = is_arm && symbol.kind() == SymbolKind::Text && symbol.address() & 1 == 1;
        let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
        Some(ElfSymbol {
            name: symbol.name_bytes().ok().filter(|name| !name.is_empty())?,
            address: symbol.address() - u64::from(is_thumb),
            size: symbol.size(),
            symbol_type,
            is_thumb,
            is_weak: symbol.is_weak(),
            is_undefined: symbol.is_undefined(),
            local_file: symbol.is_local().then_some(source_file),
            section: section.as_ref().map(get_section_range),
            is_in_code: section.as_ref().is_some_and(is_code_section),
        })
    })
}
