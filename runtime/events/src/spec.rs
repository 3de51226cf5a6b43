//! perf's grammar: `name`, `name:modifiers`, and `name/terms/modifiers`.

use crate::Cause;
use crate::kernel::{EXCLUDE_HYPERVISOR, EXCLUDE_KERNEL, EXCLUDE_USER, PRECISE};

/// The items of a list. A comma between slashes separates terms, and braces are ignored.
pub fn split_items(list: &str) -> impl Iterator<Item = &str> {
    let mut is_in_terms = false;
    let parts = list.split(move |character| {
        is_in_terms ^= character == '/';
        character == ',' && !is_in_terms
    });
    parts.map(|item| item.trim_matches([' ', '{', '}'])).filter(|item| !item.is_empty())
}

/// Keys and their values. A key alone has none.
pub fn split_terms(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let terms = text.split(',').map(str::trim).filter(|term| !term.is_empty());
    terms.map(|term| term.split_once('=').map_or((term, None), |(key, value)| (key, Some(value))))
}

pub fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// `r1a` or `r0x1a`.
pub fn parse_raw_event(name: &str) -> Option<u64> {
    let digits = name.strip_prefix('r')?;
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}

pub struct EventSpec<'a> {
    /// An event or a PMU.
    pub head: &'a str,
    pub terms: Option<&'a str>,
    /// The `exclude_*` bits, if it says which levels to count.
    pub excluded: Option<u64>,
    pub precision: u64,
}

impl<'a> EventSpec<'a> {
    pub fn parse(item: &'a str) -> Result<Self, Cause> {
        let (head, terms, modifiers) = match item.split_once('/') {
            Some((head, rest)) => {
                let (terms, modifiers) = rest.split_once('/').ok_or(Cause::Unclosed)?;
                (head, Some(terms), modifiers.trim_start_matches(':'))
            }
            None => item.split_once(':').map_or((item, None, ""), |(head, end)| (head, None, end)),
        };
        let levels = [('u', EXCLUDE_USER), ('k', EXCLUDE_KERNEL), ('h', EXCLUDE_HYPERVISOR)];
        let precision = modifiers.matches('p').count() as u64;
        if precision > 3 || modifiers.contains(|character| !"ukhp".contains(character)) {
            return Err(Cause::Modifier);
        }
        let omitted_levels = levels.iter().filter(|(character, _)| !modifiers.contains(*character));
        let excluded =
            modifiers.contains(['u', 'k', 'h']).then(|| omitted_levels.map(|l| l.1).sum());
        Ok(Self { head, terms, excluded, precision: precision * PRECISE })
    }

    pub fn find_term(&self, requested: &str) -> Option<&'a str> {
        split_terms(self.terms?)
            .find(|(key, _)| *key == requested)
            .map(|(_, value)| value.unwrap_or(""))
    }
}
