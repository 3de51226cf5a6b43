//! Identifies the file behind a loaded object.

use super::object::Object;
use callmon_format::records::Module;
use callmon_sys::environment::get_auxiliary_value;
use callmon_sys::text::TextBuffer;
use callmon_sys::{files, maps, vdso};
use core::ffi::CStr;
use zerocopy::FromZeros;

pub fn get_vdso_image(object: &Object) -> Option<&'static [u8]> {
    vdso::get_image().filter(|image| image.as_ptr() as usize == object.start)
}

fn find_mapped_path(object: &Object) -> Option<TextBuffer> {
    maps::find_map(|range, path| range.contains(&object.start).then(|| TextBuffer::new(path)))
}

pub fn find_path(object: &Object, initial_directory: &TextBuffer) -> TextBuffer {
    match object.get_name().to_bytes() {
        [] => find_executable_path(object, initial_directory),
        name @ [b'/', ..] => TextBuffer::new(name),
        name if get_vdso_image(object).is_some() => TextBuffer::new(name),
        name => resolve_relative_path(object, name),
    }
}

fn find_executable_path(object: &Object, initial_directory: &TextBuffer) -> TextBuffer {
    // Without a base address for the loader, the kernel may have run the loader itself.
    let path = match get_auxiliary_value(libc::AT_BASE) {
        0 => find_mapped_path(object),
        _ => files::read_link(c"/proc/self/exe").ok(),
    };
    path.unwrap_or_else(|| {
        // SAFETY: the kernel gives every program the C string that it was started by.
        let name = unsafe { CStr::from_ptr(get_auxiliary_value(libc::AT_EXECFN) as *const _) };
        initial_directory.join(name.to_bytes())
    })
}

/// The working directory may have changed since the library was loaded. If it has not, `name` is
/// preferred, since the kernel's path has its symbolic links resolved.
fn resolve_relative_path(object: &Object, name: &[u8]) -> TextBuffer {
    let named = files::get_current_directory().join(name);
    let get_identity = |path: &TextBuffer| files::get_metadata(path).ok().map(|file| file.identity);
    let is_other_file = |mapped: &TextBuffer| {
        get_identity(mapped).is_some_and(|id| Some(id) != get_identity(&named))
    };
    find_mapped_path(object).filter(is_other_file).unwrap_or(named)
}

pub fn build_record(object: &Object, path: &TextBuffer) -> Module {
    let (mut record, build_id) = (Module::new_zeroed(), object.get_build_id());
    let metadata = files::get_metadata(path).unwrap_or_default();
    (record.size, record.modified_ns) = (metadata.size, metadata.modified_ns);
    (record.bias, record.pointer_bytes) = (object.bias as u64, size_of::<usize>() as u16);
    record.is_executable = object.is_executable().into();
    record.build_id.iter_mut().zip(build_id).for_each(|(to, from)| *to = *from);
    record.build_id_length = build_id.len().min(record.build_id.len()) as u32;
    record
}
