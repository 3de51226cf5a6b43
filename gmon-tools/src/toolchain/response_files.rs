//! Expands response files (`@FILE` arguments), as accepted by gprof and the compilers.

use anyhow::{Context, Result, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

const MAX_RESPONSE_FILES: usize = 100;

/// Replaces each `@FILE` by the arguments in that file. An unreadable one is left unexpanded.
pub fn expand(mut pending: Vec<OsString>) -> Result<Vec<OsString>> {
    let (mut expanded, mut file_count) = (Vec::new(), 0);
    pending.reverse();
    while let Some(argument) = pending.pop() {
        let path = argument.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes);
        let Some(text) = path.and_then(|path| std::fs::read_to_string(path).ok()) else {
            expanded.push(argument);
            continue;
        };
        let display_name = argument.display();
        file_count += 1;
        ensure!(
            file_count <= MAX_RESPONSE_FILES,
            "{display_name}: more than {MAX_RESPONSE_FILES} response files"
        );
        let arguments = shlex::split(&text)
            .with_context(|| format!("{display_name} has an unterminated quote"))?;
        pending.extend(arguments.into_iter().rev().map(OsString::from));
    }
    Ok(expanded)
}
