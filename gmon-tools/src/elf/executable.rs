//! The symbols and code of the ELF file that a gmon.out describes.

use super::binaries::{Binary, SearchPaths};
use super::symbols::{ElfSymbol, SymbolType, get_section_range, is_code_section};
use super::symbols::{read_dynamic_symbols, read_static_symbols};
use crate::model::Module;
use anyhow::{Context, Result, anyhow, bail};
use object::{Architecture, Object, ObjectSection, ObjectSymbol};
use std::ops::Range;
use std::path::{Path, PathBuf};

pub struct Executable {
    pub path: PathBuf,
    pub target_layout: TargetLayout,
    pub architecture: Architecture,
    pub build_id: Vec<u8>,
    /// The addresses of `.text`, or of all code if no section has that name.
    pub text: Range<u64>,
    /// The symbols that may name code, in the file's order.
    pub symbols: Vec<CodeSymbol>,
    /// `__executable_start..etext`, the range that glibc profiles.
    pub profiled_range: Option<Range<u64>>,
    /// True if `symbols` holds only what the dynamic linker needs.
    pub is_stripped: bool,
    /// The addresses of each section of code, and where its bytes are in the file.
    code: Vec<(Range<u64>, Option<u64>)>,
    binary: Binary,
    debug_file: Option<Binary>,
}

#[derive(Clone, Debug)]
pub struct CodeSymbol {
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub is_function: bool,
    pub is_ifunc: bool,
    pub is_local: bool,
    /// The file offset of the name.
    name_offset: usize,
}

/// The pointer width and byte order, which a gmon.out does not record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetLayout {
    pub pointer_bytes: usize,
    pub little_endian: bool,
}

impl std::fmt::Display for TargetLayout {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let order = if self.little_endian { "little" } else { "big" };
        write!(out, "{}-bit {order}-endian", self.pointer_bytes * 8)
    }
}

impl Executable {
    pub fn open(path: &Path) -> Result<Self> {
        Self::load(path).with_context(|| format!("cannot read the executable {}", path.display()))
    }

    fn load(path: &Path) -> Result<Self> {
        let binary = Binary::open(path).map_err(|error| match error.is::<object::Error>() {
            true => {
                anyhow!("it is not an ELF file, or a truncated one; specify the profiled program")
            }
            false => error,
        })?;
        let module = Module { path: std::path::absolute(path)?, ..Module::default() };
        let debug_file = SearchPaths::default().find_debug_file(&module, Some(&binary));
        let elf = binary.parse_elf();

        let code: Vec<_> = (elf.sections().filter(is_code_section))
            .map(|section| {
                (get_section_range(&section), section.file_range().map(|(offset, _)| offset))
            })
            .collect();
        let start = code.iter().map(|(range, _)| range.start).min();
        let end = code.iter().map(|(range, _)| range.end).max();
        let (Some(start), Some(end)) = (start, end) else {
            bail!("it has no executable sections; specify the linked program");
        };
        let with_symbols = select_symbol_file(&binary, debug_file.as_ref());
        let (symbols, is_stripped) = read_code_symbols(with_symbols);
        let address = |name| Some(with_symbols.parse_elf().symbol_by_name(name)?.address());
        Ok(Self {
            path: path.to_owned(),
            target_layout: TargetLayout {
                pointer_bytes: if elf.is_64() { 8 } else { 4 },
                little_endian: elf.is_little_endian(),
            },
            architecture: elf.architecture(),
            build_id: binary.build_id().to_vec(),
            text: elf.section_by_name(".text").map_or(start..end, |text| get_section_range(&text)),
            profiled_range: address("__executable_start").zip(address("etext")).map(|(a, b)| a..b),
            symbols,
            is_stripped,
            code,
            binary,
            debug_file,
        })
    }

    /// The file that holds the debug information, if any does.
    pub fn get_debug_binary(&self) -> &Binary {
        self.debug_file.as_ref().unwrap_or(&self.binary)
    }

    /// The symbol's name, then the names that follow it in the string table.
    pub fn list_strings_from(&self, symbol: &CodeSymbol) -> impl Iterator<Item = &[u8]> {
        let image = select_symbol_file(&self.binary, self.debug_file.as_ref()).bytes();
        image[symbol.name_offset..].split(|&byte| byte == 0)
    }

    pub fn has_code_in(&self, range: &Range<u64>) -> bool {
        self.code.iter().any(|(code, _)| code.start < range.end && range.start < code.end)
    }

    pub fn has_code_at(&self, address: u64) -> bool {
        self.code.iter().any(|(code, _)| code.contains(&address))
    }

    /// The machine code at these addresses, if one section holds them all.
    pub fn read_code(&self, range: Range<u64>) -> Option<&[u8]> {
        let (section, offset) = self
            .code
            .iter()
            .find(|(code, _)| code.start <= range.start && range.end <= code.end)?;
        let to_offset = |address: u64| (address - section.start) as usize;
        self.binary
            .bytes()
            .get((*offset)? as usize..)?
            .get(to_offset(range.start)..to_offset(range.end))
    }

    /// The addresses of the functions, sorted by start, without aliases.
    pub fn list_function_ranges(&self) -> Vec<Range<u64>> {
        let functions = self.symbols.iter().filter(|symbol| symbol.is_function);
        let mut ranges: Vec<_> = functions.map(CodeSymbol::get_range).collect();
        ranges.sort_unstable_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
        ranges.dedup_by_key(|range| range.start);
        ranges
    }
}

impl CodeSymbol {
    /// Like gprof, this treats a weak symbol as code unless it is typed as data.
    fn from_elf(symbol: ElfSymbol<'_>, file_bytes: &[u8]) -> Option<Self> {
        let is_code = match symbol.symbol_type {
            SymbolType::Data => symbol.is_in_code && !symbol.is_weak,
            _ => symbol.is_in_code || (symbol.is_weak && !symbol.is_undefined),
        };
        is_code.then(|| Self {
            name: String::from_utf8_lossy(symbol.name).into_owned(),
            address: symbol.address,
            size: symbol.size,
            is_function: symbol.is_function(),
            is_ifunc: symbol.symbol_type == SymbolType::Ifunc,
            is_local: symbol.local_file.is_some(),
            name_offset: symbol.name.as_ptr().addr() - file_bytes.as_ptr().addr(),
        })
    }

    pub fn get_range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
}

fn select_symbol_file<'a>(binary: &'a Binary, debug_file: Option<&'a Binary>) -> &'a Binary {
    debug_file.filter(|_| binary.parse_elf().symbols().next().is_none()).unwrap_or(binary)
}

/// Returns the symbols, and whether they are only the dynamic ones.
fn read_code_symbols(file: &Binary) -> (Vec<CodeSymbol>, bool) {
    let elf = file.parse_elf();
    let convert = |symbol| CodeSymbol::from_elf(symbol, file.bytes());
    let symbols: Vec<_> = read_static_symbols(&elf).filter_map(convert).collect();
    match symbols.is_empty() {
        true => (read_dynamic_symbols(&elf).filter_map(convert).collect(), true),
        false => (symbols, false),
    }
}
