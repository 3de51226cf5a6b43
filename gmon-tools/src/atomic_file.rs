//! Replaces files in one step, so that a failure loses nothing and a symbolic link is not followed.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use tempfile::{Builder, NamedTempFile};

/// Who may read a written file.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// Mode 0600.
    Private,
    /// This mode, whatever the umask.
    Exact(u32),
    /// The mode of the file that it replaces, or else the umask's, without the classes of users
    /// that cannot read all of `originals`.
    Shared { originals: &'a [PathBuf] },
}

pub fn write(
    path: &Path,
    access: Access<'_>,
    write_contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    write_temporary(path, access, write_contents)?.persist(path)?;
    Ok(())
}

/// Returns a complete file in the directory of `path`, for the caller to rename.
pub fn write_temporary(
    path: &Path,
    access: Access<'_>,
    write_contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().unwrap_or(&path);
    let mut out = BufWriter::with_capacity(1 << 16, NamedTempFile::new_in(directory)?);
    write_contents(&mut out)?;
    let file = out.into_inner()?;
    let mode = match access {
        Access::Private => return Ok(file),
        Access::Exact(mode) => mode,
        Access::Shared { originals } => {
            let mode = inherit_mode(file.as_file(), &path, directory)?;
            let (group, directory) = (file.as_file().metadata()?.gid(), directory.canonicalize()?);
            originals.iter().fold(mode, |mode, original| {
                mode & get_allowed_mode(original, &directory, group).unwrap_or(0o700)
            })
        }
    };
    // File systems without modes, such as FAT, refuse this; the file then stays as it was created.
    let _ = file.as_file().set_permissions(Permissions::from_mode(mode));
    Ok(file)
}

/// Creates `directory` with mode 0700, and its missing parents with the default mode.
pub fn create_private_directory(directory: &Path) -> io::Result<()> {
    directory.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// Gives `file` the owner and group of the file at `path`, if any, and returns the mode to use.
fn inherit_mode(file: &File, path: &Path, directory: &Path) -> io::Result<u32> {
    let Some(replaced) = path.symlink_metadata().ok().filter(Metadata::is_file) else {
        // An empty file shows what the umask or the directory's default ACL allows.
        let probe =
            Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory);
        return Ok(probe?.as_file().metadata()?.mode() & 0o777);
    };
    let keeps_group = fchown(file, None, Some(replaced.gid())).is_ok();
    let _ = fchown(file, Some(replaced.uid()), None);
    Ok(replaced.mode() & if keeps_group { 0o777 } else { 0o707 })
}

/// The widest mode that exposes `original` to no more users, for a file of `group` in `directory`.
fn get_allowed_mode(original: &Path, directory: &Path, group: u32) -> io::Result<u32> {
    const READ: u32 = 0o4;
    const SEARCH: u32 = 0o1;
    let original = original.canonicalize()?;
    let mut allowed = 0o777;
    // A common ancestor protects both files equally.
    for component in original.ancestors().take_while(|it| !directory.starts_with(it)) {
        let metadata = component.metadata()?;
        let permission = if metadata.is_dir() { SEARCH } else { READ };
        let allows_group = metadata.mode() & (permission << 3) != 0;
        let allows_others = metadata.mode() & permission != 0;
        allowed &= match (allows_group, allows_others) {
            (true, true) => 0o777,
            (true, false) if metadata.gid() == group => 0o770,
            _ => 0o700,
        };
    }
    Ok(allowed)
}
