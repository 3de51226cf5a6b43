//! Finds the source files that debug information names.

use crate::model::{Diagnostic, FunctionId, LocationId, Profile};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

/// Larger files are generated, and debug information could name any file at all.
const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// A profile has U+FFFD for the bytes of a path that are not UTF-8, so each such name is looked
/// for in its directory. Returns `None` if two files match.
fn find_on_disk(path: &Path) -> Option<PathBuf> {
    let mut found = vec![PathBuf::new()];
    for part in path {
        let Some(lossy) = part.to_str().filter(|it| it.contains(char::REPLACEMENT_CHARACTER))
        else {
            found.iter_mut().for_each(|path| path.push(part));
            continue;
        };
        let directories = found.iter().filter_map(|it| Path::new(".").join(it).read_dir().ok());
        let entries = directories.flatten().flatten();
        let matching = entries.filter(|entry| entry.file_name().to_string_lossy() == lossy);
        found = matching.map(|entry| entry.path()).collect();
    }
    found.retain(|path| {
        path.metadata().is_ok_and(|data| data.is_file() && data.len() <= MAX_SOURCE_BYTES)
    });
    found.pop().filter(|_| found.is_empty())
}

/// Adds a diagnostic for instrumented modules (or, if none, executables) without line information.
pub fn report_missing_lines(profile: &mut Profile) {
    let module_at =
        |location: LocationId| profile.functions[profile.locations[location].function].module;
    let mut user_modules: BTreeSet<_> =
        profile.data.arcs.iter().filter_map(|it| module_at(it.callee)).collect();
    if user_modules.is_empty() {
        user_modules
            .extend(profile.modules.entries().filter(|(_, it)| it.is_executable).map(|(id, _)| id));
    }
    for (location, _) in
        profile.locations.entries().filter(|(_, location)| location.source.is_some())
    {
        module_at(location).map(|module| user_modules.remove(&module));
    }
    let names: BTreeSet<_> =
        user_modules.into_iter().map(|module| profile.modules[module].name()).collect();
    if !names.is_empty() {
        let modules = names.into_iter().map(Into::into).collect();
        profile.metadata.diagnostics.insert(Diagnostic::LinesMissing { modules });
    }
}

pub struct SourceLocator {
    /// Pairs of a build-time path prefix and its replacement, tried in order.
    pub source_map: Vec<(String, PathBuf)>,
}

impl SourceLocator {
    fn find_file(&self, file: &str) -> Option<PathBuf> {
        let file = Path::new(file);
        let mapped = self
            .source_map
            .iter()
            .filter_map(|(old, new)| Some(new.join(file.strip_prefix(old).ok()?)));
        mapped.chain([file.to_owned()]).find_map(|path| find_on_disk(&path))
    }

    /// The source files of `profile` that exist on this machine.
    pub fn list_files(&self, profile: &Profile) -> Vec<PathBuf> {
        let names: BTreeSet<_> = profile
            .locations
            .iter()
            .filter_map(|location| Some(&*location.source.as_ref()?.file))
            .collect();
        names.into_iter().filter_map(|name| self.find_file(name)).collect()
    }

    /// Returns a diagnostic if any of `files` is newer than its function's binary.
    pub fn check_modified<'a>(
        &self,
        profile: &Profile,
        files: impl Iterator<Item = (FunctionId, &'a str)>,
    ) -> Option<Diagnostic> {
        let with_build = |(function, file): (FunctionId, &'a str)| {
            let (_, built_ns) = profile.modules[profile.functions[function].module?].file_stamp?;
            (built_ns > 0).then_some((file, UNIX_EPOCH + Duration::from_nanos(built_ns)))
        };
        let modified = |file| self.find_file(file)?.metadata().ok()?.modified().ok();
        let builds: BTreeSet<_> = files.filter_map(with_build).collect();
        let newer = builds.into_iter().filter(|&(file, built)| modified(file) > Some(built));
        let newer: BTreeSet<_> = newer.map(|(file, _)| file).collect();
        let path = newer.first()?.to_string();
        Some(Diagnostic::SourcesChanged { path, other_count: newer.len() - 1 })
    }

    pub fn read_lines(&self, file: &str) -> Option<Vec<String>> {
        let bytes = std::fs::read(self.find_file(file)?).ok()?;
        Some(String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect())
    }
}
