//! The symbol table that a run caches, so that it can be symbolized after its binaries change.
//!
//! A file holds a version line, then `address end owner name` for each symbol. Since version 2,
//! `qualifier index text` and `alias index name` lines follow.

use crate::atomic_file::{self, Access};
use crate::elf::binaries::get_cached_binary_path;
use crate::elf::symbol_table::{Symbol, SymbolTable};
use crate::model::Module;
use std::io;
use std::path::PathBuf;

const VERSION_LINE: &str = "callmon symbols 2";
const VERSION_1_LINE: &str = "callmon symbols 1";

fn get_symbols_path(module: &Module) -> Option<PathBuf> {
    Some(get_cached_binary_path(module)?.with_extension("symbols"))
}

pub fn load_symbols(module: &Module) -> Option<SymbolTable> {
    let path = get_symbols_path(module).filter(|path| path.is_file())?;
    let text = std::fs::read_to_string(path).ok()?;
    let mut lines = text.lines();
    let header = lines.next()?;
    let flags = header.strip_prefix(VERSION_LINE).or(header.strip_prefix(VERSION_1_LINE))?;
    let mut table = SymbolTable { has_fortran: flags == " fortran", ..SymbolTable::default() };
    let parse_number = |field: &str| u64::from_str_radix(field, 16).ok();
    for line in lines {
        let (first, rest) = line.split_once(' ')?;
        let (second, rest) = rest.split_once(' ')?;
        let second = parse_number(second)?;
        match first {
            "qualifier" => drop(table.qualifiers.insert(second as usize, rest.to_owned())),
            "alias" => table.aliases.entry(second as usize).or_default().push(rest.to_owned()),
            _ => {
                let (owner, name) = rest.split_once(' ')?;
                let (address, owner) = (parse_number(first)?, parse_number(owner)? as usize);
                table.symbols.push(Symbol { address, end: second, owner, name: name.to_owned() });
            }
        }
    }
    table.symbols.iter().all(|symbol| symbol.owner < table.symbols.len()).then_some(table)
}

/// Does nothing if the module has no cache directory, or the file already exists.
pub fn save_symbols(module: &Module, table: &SymbolTable) -> io::Result<()> {
    let (Some(directory), Some(path)) = (&module.cache_directory, get_symbols_path(module)) else {
        return Ok(());
    };
    if path.exists() {
        return Ok(());
    }
    atomic_file::create_private_directory(directory)?;
    atomic_file::write(&path, Access::Private, |out| {
        writeln!(out, "{VERSION_LINE}{}", if table.has_fortran { " fortran" } else { "" })?;
        for Symbol { address, end, owner, name } in &table.symbols {
            writeln!(out, "{address:x} {end:x} {owner:x} {}", name.replace('\n', " "))?;
        }
        for (index, qualifier) in &table.qualifiers {
            writeln!(out, "qualifier {index:x} {}", qualifier.replace('\n', " "))?;
        }
        for (index, aliases) in &table.aliases {
            for alias in aliases {
                writeln!(out, "alias {index:x} {}", alias.replace('\n', " "))?;
            }
        }
        Ok(())
    })
}
