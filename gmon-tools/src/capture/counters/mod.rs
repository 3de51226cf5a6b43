//! Launcher support for `-e`: event resolution and the run's system-wide counts.

pub mod catalogue;
mod watch;

pub use watch::SystemWatch;

use anyhow::{Result, anyhow};
use callmon_events::sysfs::{ROOT_VARIABLE, Sysfs};
use callmon_events::{Cause, Error, Event, Resolver};
use std::sync::LazyLock;

pub fn sysfs() -> Sysfs<'static> {
    static ROOT: LazyLock<Option<String>> = LazyLock::new(|| std::env::var(ROOT_VARIABLE).ok());
    ROOT.as_deref().filter(|root| !root.is_empty()).map_or(Sysfs::REAL, Sysfs)
}

/// Resolves the event names in `list`. Fails if the kernel rejects any of them.
pub fn resolve(list: &str, is_sampled: bool) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    if !list.is_empty() {
        let resolver = Resolver::new(sysfs(), is_sampled);
        resolver.resolve(list, |event| events.push(event)).map_err(format_resolve_error)?;
    }
    Ok(events)
}

fn format_resolve_error(error: Error<'_>) -> anyhow::Error {
    let matches = match error.cause {
        Cause::Unknown | Cause::UnknownTerm(_) => find_similar_names(error.item),
        _ => Vec::new(),
    };
    let hint = match &matches[..] {
        [] => ";".to_owned(),
        _ => format!("; did you mean {}?", matches.join(", ")),
    };
    anyhow!("{error}{hint} `callmon events` lists what can be counted")
}

fn find_similar_names(item: &str) -> Vec<String> {
    const MIN_SIMILARITY: f64 = 0.6;
    const MAX_MATCHES: usize = 3;
    let normalize = |name: &str| name.to_ascii_lowercase().replace('_', "-");
    let requested = normalize(item.split(':').next().unwrap_or(item));
    let mut scored: Vec<_> = catalogue::list_suggestion_candidates(sysfs())
        .into_iter()
        .map(|name| {
            let candidate = normalize(&name);
            let min_score = if requested.len() > 3 && candidate.contains(&requested) {
                MIN_SIMILARITY
            } else {
                0.0
            };
            (strsim::normalized_damerau_levenshtein(&requested, &candidate).max(min_score), name)
        })
        .filter(|(score, _)| *score >= MIN_SIMILARITY)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(MAX_MATCHES).map(|(_, name)| format!("`{name}`")).collect()
}
