//! A superset of the code addresses to which a pointer can exist.

use super::symbols::read_dynamic_symbols;
use object::{Architecture, Object, ObjectKind, ObjectSection, SectionKind};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// Scans bytes without decoding them, so the result has false positives.
/// Returns `None` for Arm code, which builds an address in several instructions.
pub fn find_taken_addresses(file: &object::File<'_>, code: Range<u64>) -> Option<FxHashSet<u64>> {
    if file.architecture() != Architecture::X86_64 {
        return None;
    }
    let mut addresses = FxHashSet::default();
    let mut add = |address: u64| {
        if code.contains(&address) {
            addresses.insert(address);
        }
    };
    read_dynamic_symbols(file).for_each(|symbol| add(symbol.address));
    for (_, relocation) in file.dynamic_relocations().into_iter().flatten() {
        add(relocation.addend() as u64);
    }
    let is_position_dependent = file.kind() == ObjectKind::Executable;
    for section in file.sections().filter(|section| section.address() != 0) {
        let bytes = section.data().unwrap_or_default();
        match section.kind() {
            SectionKind::Text => {
                // lea reg, [rip + displacement]
                for offset in memchr::memchr_iter(0x8d, bytes) {
                    if let Some(&[_, modrm, a, b, c, d]) = bytes[offset..].first_chunk()
                        && modrm & 0xc7 == 5
                    {
                        let end = section.address().wrapping_add(offset as u64 + 6);
                        add(end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()));
                    }
                }
                if is_position_dependent {
                    bytes.array_windows().for_each(|&word| add(u32::from_le_bytes(word).into()));
                }
            }
            SectionKind::ReadOnlyData if !is_position_dependent => {}
            SectionKind::Data | SectionKind::ReadOnlyData | SectionKind::Tls => {
                bytes.as_chunks().0.iter().for_each(|&word| add(u64::from_le_bytes(word)));
            }
            _ => {}
        }
    }
    Some(addresses)
}
