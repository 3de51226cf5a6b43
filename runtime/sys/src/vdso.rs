//! The library that the kernel maps into every process.

use crate::FileHeader;
use elf::endian::NativeEndian;

pub fn get_image() -> Option<&'static [u8]> {
    // SAFETY: the kernel maps the whole file, which ends with its section headers.
    unsafe {
        let start = crate::environment::get_auxiliary_value(libc::AT_SYSINFO_EHDR) as *const u8;
        let header = start.cast::<FileHeader>().as_ref()?;
        let size =
            header.e_shoff as usize + usize::from(header.e_shnum) * usize::from(header.e_shentsize);
        Some(core::slice::from_raw_parts(start, size))
    }
}

/// The address of a function, named without the prefix that differs between architectures.
pub fn find_function(name: &str) -> Option<usize> {
    let image = get_image()?;
    let file = elf::ElfBytes::<NativeEndian>::minimal_parse(image).ok()?;
    let segment = file.segments()?.iter().find(|segment| segment.p_type == libc::PT_LOAD)?;
    let (symbols, strings) = file.dynamic_symbol_table().ok()??;
    let symbol = symbols.iter().find(|symbol| {
        let found = strings.get(symbol.st_name as usize).unwrap_or_default();
        found.strip_prefix("__vdso_").or(found.strip_prefix("__kernel_")) == Some(name)
    })?;
    Some(image.as_ptr() as usize + (symbol.st_value - segment.p_vaddr + segment.p_offset) as usize)
}
