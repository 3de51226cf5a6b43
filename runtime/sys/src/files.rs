//! Files that are open only for a moment. They are private to their owner, and no symbolic link
//! of another user is followed.

use crate::process::{self, Resource};
use crate::signals::consume_error_signal;
use crate::syscall::{Capability, invoke};
use crate::text::TextBuffer;
use crate::{Errno, Result, clock, memory};
use arrayvec::ArrayVec;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{self, AtFlags, CWD, Mode, OFlags};
use rustix::io;

#[derive(Clone, Copy, Default)]
pub struct Metadata {
    /// A hash of the device and inode numbers.
    pub identity: u64,
    pub size: u64,
    pub modified_ns: u64,
}

impl From<fs::Stat> for Metadata {
    fn from(stat: fs::Stat) -> Self {
        Self {
            identity: crate::compute_hash((stat.st_dev, stat.st_ino)),
            size: stat.st_size as u64,
            modified_ns: callmon_format::convert_timespec_to_ns(
                stat.st_mtime as _,
                stat.st_mtime_nsec as _,
            ),
        }
    }
}

/// Having one proves that file system calls are allowed.
pub struct File(OwnedFd);

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl File {
    fn open_with(path: &CStr, flags: OFlags) -> Result<Self> {
        Capability::Files.require()?;
        let flags = flags | OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK;
        fs::open(path, flags, Mode::RUSR | Mode::WUSR).map(Self)
    }

    pub fn open(path: &CStr) -> Result<Self> {
        Self::open_with(path, OFlags::RDONLY)
    }

    pub fn open_for_writing(path: &CStr) -> Result<Self> {
        Self::open_with(path, OFlags::RDWR | OFlags::NOFOLLOW)
    }

    /// Fails if `path` exists, also as a symbolic link.
    pub fn create(path: &CStr) -> Result<Self> {
        Self::open_with(path, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)
    }

    pub fn get_metadata(&self) -> Result<Metadata> {
        fs::fstat(self).map(Metadata::from)
    }

    pub fn get_free_bytes(&self) -> Result<u64> {
        fs::fstatfs(self).map(|space| space.f_bavail.saturating_mul(space.f_bsize as u64))
    }

    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        io::read(self, buffer)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        io::pwrite(self, bytes, offset).map(drop).map_err(consume_error_signal)
    }

    pub fn truncate(&self, size: usize) -> Result<()> {
        fs::ftruncate(self, size as u64).map_err(consume_error_signal)
    }

    /// Extends the file with a hole, as far as `RLIMIT_FSIZE` allows. Returns the size.
    pub fn extend(&self, current_size: usize, requested_size: usize) -> Result<usize> {
        let limit = process::get_limit(Resource::Fsize).unwrap_or(u64::MAX);
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        let size = requested_size.min(limit - limit % memory::get_page_size());
        if size > current_size { self.truncate(size).map(|()| size) } else { Ok(current_size) }
    }

    /// Makes btrfs rewrite this empty file's pages in place, so that a rewrite needs no space.
    pub fn disable_copy_on_write(&self) {
        const BTRFS_SUPER_MAGIC: u32 = 0x9123_683e;
        if fs::fstatfs(self).is_ok_and(|system| system.f_type as u32 == BTRFS_SUPER_MAGIC) {
            let _ = fs::ioctl_setflags(self, fs::IFlags::NOCOW);
        }
    }

    /// Makes a reflink where the file system supports it.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        if fs::ioctl_ficlone(self, source).is_err() {
            while fs::sendfile(self, source, None, 1 << 30).map_err(consume_error_signal)? > 0 {}
        }
        Ok(())
    }

    /// Calls `read` with the contents.
    pub fn with_contents<R>(&self, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        let size = self.get_metadata()?.size as usize;
        let start = memory::map_file(self, size, false)?;
        // SAFETY: the mapping is new, and `read` cannot keep the slice.
        unsafe {
            let result = read(core::slice::from_raw_parts(start.as_ptr(), size));
            memory::unmap(start, size);
            Ok(result)
        }
    }
}

fn stat(path: &TextBuffer, flags: AtFlags) -> Result<fs::Stat> {
    Capability::Files.require()?;
    fs::statat(CWD, path.as_c_str(), flags)
}

pub fn get_metadata(path: &TextBuffer) -> Result<Metadata> {
    stat(path, AtFlags::empty()).map(Metadata::from)
}

pub fn exists(path: &TextBuffer) -> bool {
    stat(path, AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

pub fn rename(from: &TextBuffer, to: &TextBuffer) -> Result<()> {
    Capability::Files.require()?;
    fs::renameat(CWD, from.as_c_str(), CWD, to.as_c_str())
}

pub fn remove(path: &TextBuffer) {
    if Capability::Files.is_allowed() {
        let _ = fs::unlinkat(CWD, path.as_c_str(), AtFlags::empty());
    }
}

fn make_directory(path: &TextBuffer, mode: Mode) -> Result<()> {
    Capability::Files.require()?;
    fs::mkdirat(CWD, path.as_c_str(), mode)
}

/// Creates a directory whose name the runtime chose, if it is missing. A symbolic link is an error.
pub fn create_directory(path: &TextBuffer) -> Result<File> {
    let created = make_directory(path, Mode::RWXU);
    File::open_with(path.as_c_str(), OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW)
        .map_err(|error| created.err().filter(|&error| error != Errno::EXIST).unwrap_or(error))
}

/// Creates a directory that the user named, with its parents. It may be the user's own link.
pub fn create_named_directory(path: &TextBuffer) -> Result<()> {
    if let Ok(existing) = stat(path, AtFlags::SYMLINK_NOFOLLOW) {
        let is_link = fs::FileType::from_raw_mode(existing.st_mode).is_symlink();
        let is_trusted =
            existing.st_uid == 0 || Some(existing.st_uid) == process::get_effective_uid();
        return if is_link && !is_trusted { Err(Errno::LOOP) } else { Ok(()) };
    }
    let bytes = path.as_bytes();
    for end in (1..bytes.len() - 1).filter(|&end| bytes[end] == b'/') {
        let _ = make_directory(&TextBuffer::new(&bytes[..end]), Mode::from_raw_mode(0o777));
    }
    make_directory(path, Mode::RWXU)
        .or_else(|error| (error == Errno::EXIST).then_some(()).ok_or(error))
}

pub fn read_prefix<'a>(path: &CStr, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
    let length = File::open(path)?.read(buffer)?;
    Ok(&buffer[..length])
}

pub fn read_link(path: &CStr) -> Result<TextBuffer> {
    Capability::Files.require()?;
    let mut buffer = [MaybeUninit::uninit(); libc::PATH_MAX as usize];
    Ok(TextBuffer::new(fs::readlinkat_raw(CWD, path, &mut buffer)?.0))
}

pub fn get_current_directory() -> TextBuffer {
    let mut buffer = [0u8; libc::PATH_MAX as usize];
    let arguments = [buffer.as_mut_ptr() as usize, buffer.len()];
    // SAFETY: the kernel writes at most the buffer's length.
    let length = unsafe { invoke(Capability::Files, libc::SYS_getcwd, arguments) };
    TextBuffer::new(length.map_or(b".", |length| &buffer[..length.saturating_sub(1)]))
}

pub(crate) fn write_all(file: impl AsFd, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[io::write(&file, bytes).map_err(consume_error_signal)?..];
    }
    Ok(())
}

/// A buffered writer that keeps its first error for `finish`.
pub struct BufferedWriter<'a> {
    file: &'a File,
    buffer: ArrayVec<u8, 16384>,
    result: Result<()>,
}

impl<'a> BufferedWriter<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, buffer: ArrayVec::new(), result: Ok(()) }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if self.buffer.try_extend_from_slice(bytes).is_err() {
            self.result = self.result.and_then(|()| write_all(self.file, &self.buffer));
            self.buffer.clear();
            if self.buffer.try_extend_from_slice(bytes).is_err() {
                self.result = self.result.and_then(|()| write_all(self.file, bytes));
            }
        }
    }

    pub fn finish(self) -> Result<()> {
        self.result.and_then(|()| write_all(self.file, &self.buffer))
    }
}

/// Writes a temporary file and renames it to `path`. A regular file there keeps its mode.
pub fn replace_atomically(
    path: &TextBuffer,
    write: impl FnOnce(&File) -> Result<()>,
) -> Result<()> {
    let (tid, now_ns) = (process::get_tid(), clock::read_monotonic_ns());
    let temporary_path = path.clone().with_display(format_args!(".{tid}-{now_ns}.tmp"));
    let file = File::create(temporary_path.as_c_str())?;
    if let Ok(existing) = stat(path, AtFlags::SYMLINK_NOFOLLOW)
        && fs::FileType::from_raw_mode(existing.st_mode).is_file()
        && Some(existing.st_uid) == process::get_effective_uid()
    {
        let _ = fs::fchmod(&file, Mode::from_raw_mode(existing.st_mode & 0o666));
    }
    write(&file)
        .and_then(|()| rename(&temporary_path, path))
        .inspect_err(|_| remove(&temporary_path))
}
