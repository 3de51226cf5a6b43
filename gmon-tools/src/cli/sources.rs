//! The options that locate source files.

use crate::driver::sources::SourceLocator;
use clap::builder::{OsStringValueParser, TypedValueParser};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

#[derive(clap::Args, Clone, Default)]
pub struct Sources {
    /// Look under NEW for the sources that were built under OLD
    #[arg(long, value_name = "OLD=NEW", value_parser = OsStringValueParser::new().try_map(parse_mapping))]
    source_map: Vec<(String, PathBuf)>,
}

fn parse_mapping(text: OsString) -> Result<(String, PathBuf), &'static str> {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    let (old, new) = parts.next().zip(parts.next()).ok_or("write it as OLD=NEW")?;
    Ok((old.to_string_lossy().into_owned(), new.into()))
}

impl Sources {
    pub fn to_locator(&self) -> SourceLocator {
        SourceLocator { source_map: self.source_map.clone() }
    }
}
