//! The output of `nm`, which `-S` reads as a symbol table and `-R` as a map of object files.

use super::table::Symbol;
use anyhow::{Context, Result, ensure};
use std::cmp::Ordering;
use std::path::Path;

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The lines `ADDRESS T NAME` and `ADDRESS t NAME`.
pub fn read_symbols(path: &Path) -> Result<Vec<Symbol>> {
    let symbol = |line: &str| {
        let mut fields = line.split_whitespace();
        let address = u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok()?;
        let is_static = fields.next().filter(|kind| kind.eq_ignore_ascii_case("t"))? == "t";
        let name = fields.next()?.to_owned();
        Some(Symbol { name, address, is_function: true, is_static, ..Symbol::default() })
    };
    let symbols: Vec<_> = read(path)?.lines().filter_map(symbol).collect();
    ensure!(!symbols.is_empty(), "{} lists no functions; give -S the output of nm", path.display());
    Ok(symbols)
}

/// The lines `FILE:ADDRESS TYPE NAME`, sorted by name.
pub struct ObjectMap(pub Vec<ObjectEntry>);

pub struct ObjectEntry {
    pub file: String,
    name: String,
    /// The first symbol listed for a file represents all of it.
    pub is_first_in_file: bool,
}

impl ObjectMap {
    pub fn read(path: &Path) -> Result<Self> {
        let mut entries: Vec<ObjectEntry> = Vec::new();
        for (number, line) in (1..).zip(read(path)?.lines()) {
            if line.trim().is_empty() || line.starts_with("No symbols in ") {
                continue;
            }
            let fields = line.split_once(':').zip(line.rsplit_once(' '));
            let ((file, _), (_, name)) = fields.with_context(|| {
                format!(
                    "{}:{number}: expected FILE:ADDRESS TYPE NAME; make the map with \
                     `nm --extern-only --defined-only -v --print-file-name`",
                    path.display()
                )
            })?;
            let is_first_in_file = entries.last().is_none_or(|last| last.file != file);
            entries.push(ObjectEntry { file: file.into(), name: name.into(), is_first_in_file });
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self(entries))
    }

    /// Among entries of one name this picks the one that C's `bsearch` does.
    pub fn find_entry(&self, name: &str) -> Option<&ObjectEntry> {
        let mut rest = self.0.as_slice();
        loop {
            let (below, [middle, above @ ..]) = rest.split_at(rest.len() / 2) else { return None };
            match name.cmp(&middle.name) {
                Ordering::Less => rest = below,
                Ordering::Equal => return Some(middle),
                Ordering::Greater => rest = above,
            }
        }
    }
}
