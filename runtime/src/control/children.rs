//! Reports the child programs of a run that will not be recorded.

use crate::profile_file::ProfileFile;
use callmon_format::diagnostics::DiagnosticCode;
use callmon_format::settings;
use callmon_sys::environment::find_variable;
use callmon_sys::files::{self, File};
use callmon_sys::signals::SignalsBlocked;
use callmon_sys::text::TextBuffer;
use core::ffi::{CStr, c_char};
use memchr::memmem;

/// The arguments of an `exec` or a `posix_spawn`.
#[repr(C)]
pub struct ChildProgram {
    pub path: *const c_char,
    pub environment: *const *const c_char,
}

impl ChildProgram {
    /// # Safety
    /// `path` is a C string, and `environment` is valid for `execve`.
    pub(super) unsafe fn report_if_unrecorded(
        &self,
        profile: &ProfileFile,
        blocked: &SignalsBlocked,
    ) {
        // SAFETY: the caller's guarantee.
        let (path, [preload, run]) = unsafe {
            let path = TextBuffer::new(CStr::from_ptr(self.path).to_bytes());
            (path, ["LD_PRELOAD", settings::OUT].map(|name| find_variable(self.environment, name)))
        };
        // A search along PATH tries files that do not exist.
        let has_directory = path.as_bytes().contains(&b'/');
        if !profile.paths.has_launcher || (has_directory && !files::exists(&path)) {
            return;
        }
        if run.is_none() || preload.is_none_or(|list| memmem::find(list, b"libcallmon").is_none()) {
            profile.add_diagnostic(blocked, DiagnosticCode::UnrecordedChild, path);
        } else if has_directory && has_foreign_interpreter(&path) == Some(true) {
            profile.add_diagnostic(blocked, DiagnosticCode::ForeignChild, path);
        }
    }
}

/// Returns `None` for a script, or a static program, which may have the runtime linked in.
fn has_foreign_interpreter(path: &TextBuffer) -> Option<bool> {
    use elf::{endian::AnyEndian, file, segment::SegmentTable};
    let mut buffer = [0; 4096];
    let length = File::open(path.as_c_str()).and_then(|file| file.read(&mut buffer)).ok()?;
    let (identification, rest) = buffer[..length].split_at_checked(elf::abi::EI_NIDENT)?;
    let header =
        file::FileHeader::parse_tail(file::parse_ident::<AnyEndian>(identification).ok()?, rest)
            .ok()?;
    let table = SegmentTable::new(
        header.endianness,
        header.class,
        buffer.get(header.e_phoff as usize..length)?,
    );
    let segment =
        table.iter().take(header.e_phnum.into()).find(|it| it.p_type == libc::PT_INTERP)?;
    let interpreter =
        buffer.get(segment.p_offset as usize..length)?.get(..segment.p_filesz as usize)?;
    let has_other_word_size = (header.class == file::Class::ELF64) != (usize::BITS == 64);
    Some(has_other_word_size || memmem::find(interpreter, b"ld-musl").is_some())
}
