//! Matches function, module and thread names against patterns.

use crate::model::Profile;
use crate::output::render::names::is_abbreviation_of;
use crate::transform::filter::FunctionSet;
use anyhow::{Result, bail};
use regex::Regex;

/// Returns whether each of `names` matches any of `patterns`. Fails if a pattern has no match.
pub fn match_names<'a>(option: &str, patterns: &[String], names: &[&'a str]) -> Result<Vec<bool>> {
    let mut selected = vec![false; names.len()];
    for pattern in patterns {
        let is_exact = |name: &str| {
            name.strip_prefix(pattern.as_str())
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
        };
        let has_exact = names.iter().any(|name| is_exact(name));
        let is_short = |name: &str| !has_exact && is_abbreviation_of(pattern, name);
        // An identifier is still used as a regular expression if it only matches a shortened name.
        let is_plain = pattern.chars().all(|it| it.is_alphanumeric() || "_:".contains(it));
        let is_name = has_exact || (!is_plain && names.iter().any(|name| is_short(name)));
        let regex = Regex::new(pattern).ok().filter(|_| !is_name);
        let matches = |name: &'a str| {
            is_exact(name) || is_short(name) || regex.as_ref().is_some_and(|it| it.is_match(name))
        };
        if !names.iter().any(|name| matches(name)) {
            let nearest = names
                .iter()
                .filter(|name| name.len() < 200)
                .min_by_key(|name| strsim::levenshtein(name, pattern));
            let hint = nearest.map_or("the profile has none".to_owned(), |name| {
                format!("the nearest is `{name}`")
            });
            bail!("{option} {pattern} matches nothing; {hint}");
        }
        selected.iter_mut().zip(names).for_each(|(selected, name)| *selected |= matches(name));
    }
    Ok(selected)
}

pub fn match_functions(
    profile: &Profile,
    option: &str,
    patterns: &[String],
) -> Result<FunctionSet> {
    let names: Vec<_> = profile.functions.iter().map(|function| function.name.as_str()).collect();
    Ok(match_names(option, patterns, &names)?.into_iter().collect())
}
