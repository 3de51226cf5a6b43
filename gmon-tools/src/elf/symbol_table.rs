//! The functions of one ELF file, by address.

use super::duplicates::qualify_duplicates;
use super::linkage::{self, PLT_SECTIONS};
use super::symbol_names::{PLT_SUFFIX, split_clone_suffix};
use super::symbols::{ElfSymbol, SourceFile, SymbolType, read_all_symbols};
use addr2line::gimli::{BaseAddresses, EhFrameHdr, Pointer, RunTimeEndian};
use object::{Object, ObjectSection};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// The name of PLT code that imports no symbol.
pub const UNNAMED_STUB: &str = "[plt]";

pub fn is_stub(name: &str) -> bool {
    name == UNNAMED_STUB || name.ends_with(PLT_SUFFIX)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Symbol {
    pub address: u64,
    pub end: u64,
    /// The index of the symbol that represents this one's function: its own, unless it is a clone.
    pub owner: usize,
    /// Empty for a function that only the unwind tables list.
    pub name: String,
}

/// Sorted by address, with one symbol for each address.
#[derive(Debug, Default, PartialEq)]
pub struct SymbolTable {
    pub symbols: Vec<Symbol>,
    /// Whether the file was linked from Fortran, whose external names end in an underscore.
    pub has_fortran: bool,
    /// By symbol index, what distinguishes a local function from others of its name.
    pub qualifiers: FxHashMap<usize, String>,
    /// By symbol index, the other names at its address.
    pub aliases: FxHashMap<usize, Vec<String>>,
}

struct Candidate<'a> {
    address: u64,
    end: u64,
    name: &'a str,
    /// For a local symbol, the ordinal and the name of its source file.
    file: Option<SourceFile<'a>>,
    is_weak: bool,
}

impl<'a> Candidate<'a> {
    fn from_symbol(symbol: ElfSymbol<'a>) -> Option<Self> {
        let ElfSymbol { address, local_file: file, is_weak, .. } = symbol;
        // Assembly often leaves its entry points without a type.
        let is_entry_label =
            symbol.symbol_type == SymbolType::Untyped && symbol.is_in_code && file.is_none();
        if !(symbol.is_function() || is_entry_label) || (symbol.is_undefined && address == 0) {
            return None;
        }
        let end = match (symbol.size, symbol.section) {
            (0, Some(section)) => section.end,
            (size, _) => address.saturating_add(size.max(1)),
        };
        let version_start = memchr::memchr(b'@', symbol.name).unwrap_or(symbol.name.len());
        let name = str::from_utf8(&symbol.name[..version_start]).ok()?;
        Some(Self { address, end, name, file, is_weak })
    }

    /// Among aliases, prefers the global name with the fewest leading underscores.
    fn get_sort_key(&self) -> impl Ord + use<'a> {
        let underscores = self.name.bytes().take_while(|&byte| byte == b'_').count();
        let simplicity = (underscores, self.file.is_some(), self.is_weak, self.name.len());
        (simplicity, self.name, Reverse(self.end))
    }
}

impl SymbolTable {
    /// Reads a binary and its separate debug file, if it has one.
    pub fn read(files: &[object::File<'_>]) -> Self {
        let stubs: Vec<_> = files
            .iter()
            .flat_map(linkage::read_stubs)
            .map(|(range, import)| {
                (
                    range,
                    if import.is_empty() {
                        UNNAMED_STUB.to_owned()
                    } else {
                        format!("{import}{PLT_SUFFIX}")
                    },
                )
            })
            .collect();
        let mut has_fortran = false;
        let mut candidates: Vec<_> = (files.iter().flat_map(read_all_symbols))
            .inspect(|symbol| has_fortran |= symbol.name.starts_with(b"_gfortran_"))
            .filter_map(Candidate::from_symbol)
            .collect();
        let stub_starts: FxHashSet<_> = stubs.iter().map(|(range, _)| range.start).collect();

        candidates.extend(files.iter().flat_map(list_unnamed_functions));
        // A stub's address can also have an undefined symbol, a section start or mold's `f$plt`.
        candidates.retain(|candidate| !stub_starts.contains(&candidate.address));
        candidates.extend(stubs.iter().map(|(range, name)| Candidate {
            address: range.start,
            end: range.end,
            name,
            file: Some((0, "")),
            is_weak: true,
        }));
        candidates.sort_by_key(|candidate| candidate.address);
        let mut symbols: Vec<Symbol> = Vec::with_capacity(candidates.len());
        let mut symbol_indices = Vec::with_capacity(candidates.len());
        let (mut source_files, mut other_names) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
        for aliases in candidates.chunk_by(|a, b| a.address == b.address) {
            let named = aliases.iter().filter(|alias| !alias.name.is_empty());
            let &Candidate { address, end, name, file, .. } = named
                .clone()
                .min_by(|a, b| a.get_sort_key().cmp(&b.get_sort_key()))
                .or(aliases.iter().max_by_key(|alias| alias.end))
                .expect("a chunk is not empty");
            if !(name.is_empty() && symbols.last().is_some_and(|last| address < last.end)) {
                symbols.push(Symbol { address, end, owner: symbols.len(), name: name.to_owned() });
                source_files.push(file.map(|file| file.1));
                for alias in named.filter(|alias| alias.name != name) {
                    other_names.entry(symbols.len() - 1).or_default().push(alias.name.to_owned());
                }
            }
            symbol_indices.extend(aliases.iter().map(|_| symbols.len() - 1));
        }
        assign_owners(&candidates, &symbol_indices, &mut symbols);
        for next in 1..symbols.len() {
            symbols[next - 1].end = symbols[next - 1].end.min(symbols[next].address);
        }
        let qualifiers = qualify_duplicates(&symbols, &source_files);
        Self { symbols, has_fortran, qualifiers, aliases: other_names }
    }

    pub fn count_named_functions(&self) -> usize {
        self.symbols.iter().filter(|it| !it.name.is_empty() && !is_stub(&it.name)).count()
    }

    /// The index of the symbol that covers an address.
    pub fn find(&self, address: u64) -> Option<usize> {
        let index = self.symbols.partition_point(|s| s.address <= address).checked_sub(1)?;
        (address < self.symbols[index].end).then_some(index)
    }
}

/// Linker stubs, and the functions that a stripped file still lists for the unwinder.
fn list_unnamed_functions<'a>(file: &object::File<'a>) -> Vec<Candidate<'a>> {
    let candidate =
        |address, end, name| Candidate { address, end, name, file: Some((0, "")), is_weak: true };
    let span = |name| linkage::find_section_range(file, name);
    let stubs = PLT_SECTIONS.into_iter().filter_map(span);
    let mut found: Vec<_> =
        stubs.map(|span| candidate(span.start, span.end, UNNAMED_STUB)).collect();
    if let (Some(text), Some(mut starts)) = (span(".text"), read_unwind_table_starts(file)) {
        starts.retain(|start| text.contains(start));
        let ends = starts.iter().skip(1).chain([&text.end]);
        found.extend(starts.iter().zip(ends).map(|(&start, &end)| candidate(start, end, "")));
    }
    found
}

fn read_unwind_table_starts(file: &object::File<'_>) -> Option<Vec<u64>> {
    let section = file.section_by_name(".eh_frame_hdr")?;
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let bases = BaseAddresses::default().set_eh_frame_hdr(section.address());
    let header = EhFrameHdr::new(section.data().ok()?, endian);
    let header = header.parse(&bases, if file.is_64() { 8 } else { 4 }).ok()?;
    let table = header.table()?;
    let mut entries = table.iter(&bases);
    let mut starts = Vec::new();
    while let Ok(Some((Pointer::Direct(start), _))) = entries.next() {
        starts.push(start);
    }
    Some(starts)
}

/// Link-time optimisation renames distinct static functions to `f.lto_priv.0` and `f.lto_priv.1`.
fn get_original_name(symbol: &str) -> &str {
    let (base, suffix) = split_clone_suffix(symbol);
    let Some(number) = suffix.strip_prefix(".lto_priv.") else { return base };
    &symbol[..symbol.len() - number.trim_start_matches(|it: char| it.is_ascii_digit()).len()]
}

/// A clone belongs to the function of its name in its own source file, or else to the only or the
/// public one. Where the original was optimised away, the first clone represents it.
fn assign_owners(candidates: &[Candidate<'_>], symbol_indices: &[usize], symbols: &mut [Symbol]) {
    let is_clone = |c: &Candidate<'_>| get_original_name(c.name) != c.name;
    let indexed = || candidates.iter().zip(symbol_indices.iter().copied());
    let mut originals: FxHashMap<&str, Vec<(Option<SourceFile<'_>>, usize)>> = FxHashMap::default();
    let clones: Vec<_> = indexed().filter(|(c, _)| is_clone(c)).collect();
    for (clone, _) in &clones {
        originals.entry(get_original_name(clone.name)).or_default();
    }
    for (original, index) in indexed().filter(|(c, _)| !c.name.is_empty()) {
        originals.entry(original.name).and_modify(|list| list.push((original.file, index)));
    }
    let mut first_clones = FxHashMap::default();
    for (clone, index) in
        clones.into_iter().filter(|(c, i)| symbols[*i].name == c.name).collect::<Vec<_>>()
    {
        let base = get_original_name(clone.name);
        let list = &originals[base];
        let in_file = |file| list.iter().find(|(source_file, _)| *source_file == file);
        let only = list.first().filter(|_| list.len() == 1);
        symbols[index].owner = match in_file(clone.file).or(in_file(None)).or(only) {
            Some(&(_, original)) => original,
            None => *first_clones.entry((base, clone.file)).or_insert(index),
        };
    }
}
