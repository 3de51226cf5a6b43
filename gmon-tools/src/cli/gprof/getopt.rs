//! Splits arguments as GNU `getopt_long` does. clap cannot: it has no short option whose value
//! is optional and attached, as in `-pmain`.

use crate::toolchain::response_files;
use anyhow::{Context, Result, bail, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueKind {
    NoValue,
    OptionalAttached,
    Required,
}

/// An option's letter, its long name, and whether it has a value. A long-only option is
/// identified by a non-ASCII character.
pub type Definition = (char, &'static str, ValueKind);

#[derive(Debug, Default, PartialEq)]
pub struct Parsed {
    pub options: Vec<(char, Option<OsString>)>,
    pub operands: Vec<OsString>,
}

pub fn parse(arguments: Vec<OsString>, definitions: &[Definition]) -> Result<Parsed> {
    let mut parsed = Parsed::default();
    let mut remaining = response_files::expand(arguments)?.into_iter();
    while let Some(argument) = remaining.next() {
        let mut add = |(letter, _, value_kind): Definition, attached: Option<&[u8]>| {
            let value = attached.map(|bytes| OsStr::from_bytes(bytes).to_owned());
            let value =
                value.or_else(|| (value_kind == ValueKind::Required).then(|| remaining.next())?);
            let option_text = argument.display();
            ensure!(
                value_kind != ValueKind::Required || value.is_some(),
                "{option_text} needs a value"
            );
            ensure!(
                value_kind != ValueKind::NoValue || value.is_none(),
                "{option_text} takes no value"
            );
            parsed.options.push((letter, value));
            Ok(())
        };
        match argument.as_bytes() {
            b"--" => parsed.operands.extend(remaining.by_ref()),
            [b'-', b'-', long @ ..] => {
                let mut parts = long.splitn(2, |&byte| byte == b'=');
                add(
                    find_long_option(parts.next().unwrap_or_default(), definitions)?,
                    parts.next(),
                )?;
            }
            [b'-', letters @ ..] if !letters.is_empty() => {
                for (index, &letter) in letters.iter().enumerate() {
                    let option = find_short_option(letter, definitions)?;
                    let attached = &letters[index + 1..];
                    if option.2 != ValueKind::NoValue {
                        add(option, Some(attached).filter(|value| !value.is_empty()))?;
                        break;
                    }
                    add(option, None)?;
                }
            }
            _ => parsed.operands.push(argument),
        }
    }
    Ok(parsed)
}

fn find_short_option(letter: u8, definitions: &[Definition]) -> Result<Definition> {
    let found =
        definitions.iter().find(|option| letter.is_ascii() && option.0 == char::from(letter));
    found.copied().with_context(|| format!("unknown option -{}", letter.escape_ascii()))
}

/// `name` may be any unambiguous prefix of a long option.
fn find_long_option(name: &[u8], definitions: &[Definition]) -> Result<Definition> {
    let name = String::from_utf8_lossy(name);
    let has_prefix = |option: &&Definition| !option.1.is_empty() && option.1.starts_with(&*name);
    let candidates: Vec<_> = definitions.iter().filter(has_prefix).collect();
    match (candidates.iter().find(|option| option.1 == name), &candidates[..]) {
        (Some(option), _) | (None, [option]) => Ok(**option),
        (None, []) => bail!("unknown option --{name}"),
        (None, [first, second, ..]) => bail!("--{name} could be --{} or --{}", first.1, second.1),
    }
}
