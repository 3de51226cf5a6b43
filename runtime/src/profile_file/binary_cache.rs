//! Copies the profiled binaries beside a profile, so that it keeps its names when they change.

use callmon_format::records::Module;
use callmon_format::{BINARY_CACHE_DIRECTORY, BuildName, has_space_to_copy};
use callmon_sys::files::{self, BufferedWriter, File};
use callmon_sys::text::TextBuffer;
use callmon_sys::{Errno, Result};

fn get_build_name(module: &Module) -> TextBuffer {
    let build_id = &module.build_id[..(module.build_id_length as usize).min(module.build_id.len())];
    TextBuffer::from_display(BuildName {
        build_id,
        size: module.size,
        modified_ns: module.modified_ns,
    })
}

/// Calls `write` unless the cache in `parent_directory` has `module` already.
fn add_to_cache(
    parent_directory: &TextBuffer,
    module: &Module,
    write: impl FnOnce(&File) -> Result<()>,
) -> Result<()> {
    let directory = parent_directory.join(BINARY_CACHE_DIRECTORY.as_bytes());
    files::create_directory(&directory)?;
    let path = directory.join(get_build_name(module).as_bytes());
    if files::exists(&path) { Ok(()) } else { files::replace_atomically(&path, write) }
}

/// A hard link would not do: it shares its contents and its mode with the original.
pub fn cache_binary(
    parent_directory: &TextBuffer,
    module: &Module,
    path: &TextBuffer,
) -> Result<()> {
    add_to_cache(parent_directory, module, |copy| {
        let source = File::open(path.as_c_str())?;
        let metadata = source.get_metadata()?;
        if (metadata.size, metadata.modified_ns) != (module.size, module.modified_ns) {
            return Err(Errno::STALE);
        }
        if !has_space_to_copy(module.size, copy.get_free_bytes()?) {
            return Err(Errno::NOSPC);
        }
        copy.copy_from(&source)
    })
}

/// For the vDSO, which has no file.
pub fn cache_image(parent_directory: &TextBuffer, module: &Module, image: &[u8]) -> Result<()> {
    add_to_cache(parent_directory, module, |copy| {
        let mut writer = BufferedWriter::new(copy);
        writer.write(image);
        writer.finish()
    })
}
