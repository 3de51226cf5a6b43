//! Encodes terms into the bit fields that a PMU's `format` directory defines.

use crate::error::truncate_key;
use crate::spec::{parse_number, parse_raw_event, split_terms};
use crate::sysfs::{Pmu, parse_ranges};
use crate::{Cause, names};

type Config = [u64; 3];

const WORDS: [&str; 3] = ["config", "config1", "config2"];

/// Applies an event's name, if the PMU has it.
pub fn apply_named_event(pmu: &Pmu<'_>, name: &str, config: &mut Config) -> Result<bool, Cause> {
    if let Some(definition) = pmu.read_event_definition(name) {
        // `?` marks a term that the user must supply.
        let mut defined_terms = split_terms(&definition).filter(|(_, value)| *value != Some("?"));
        return defined_terms
            .try_for_each(|(key, value)| apply_term(Some(pmu), key, value, config))
            .map(|()| true);
    }
    let unlisted =
        names::find_arm_event(name).filter(|&n| pmu.is_arm_core() && !names::is_discoverable(n));
    Ok(unlisted.inspect(|&number| config[0] = number).is_some())
}

/// Applies what the user wrote between slashes.
pub fn apply_user_terms(
    pmu: Option<&Pmu<'_>>,
    text: &str,
    config: &mut Config,
) -> Result<(), Cause> {
    for (key, value) in split_terms(text).filter(|(key, _)| !["name", "period"].contains(key)) {
        if let (Some(pmu), None) = (pmu, value) {
            let arm_name = names::find_generic_event(key).and_then(|event| event.on_arm);
            let name = arm_name.filter(|_| pmu.is_arm_core()).unwrap_or(key);
            if apply_named_event(pmu, name, config)? {
                continue;
            }
            if let Some(number) = parse_raw_event(key) {
                config[0] = number;
                continue;
            }
        }
        apply_term(pmu, key, value, config)?;
    }
    Ok(())
}

pub fn apply_term(
    pmu: Option<&Pmu<'_>>,
    key: &str,
    value: Option<&str>,
    config: &mut Config,
) -> Result<(), Cause> {
    let value =
        value.map_or(Some(1), parse_number).ok_or_else(|| Cause::NotNumber(truncate_key(key)))?;
    if let Some(word) = WORDS.iter().position(|word| *word == key) {
        config[word] = value;
        return Ok(());
    }
    let unknown = || Cause::UnknownTerm(truncate_key(key));
    let pmu = pmu.ok_or_else(unknown)?;
    let format = pmu.read_attribute(format_args!("format/{key}"));
    if key == "threshold" && pmu.is_arm_core() {
        let max_threshold = pmu.read_capability("threshold_max");
        if value > max_threshold {
            return Err(Cause::Threshold { max: max_threshold });
        }
    }
    let format = format.ok_or_else(unknown)?;
    let (word, bits) = format.split_once(':').ok_or_else(unknown)?;
    let word = &mut config[WORDS.iter().position(|known| *known == word).ok_or_else(unknown)?];
    let (mut rest, mut width) = (value, 0);
    for bit in parse_ranges(bits).flatten().take_while(|&bit| bit < 64) {
        *word = *word & !(1 << bit) | (rest & 1) << bit;
        (rest, width) = (rest >> 1, width + 1);
    }
    if rest == 0 { Ok(()) } else { Err(Cause::TooWide(truncate_key(key), width)) }
}
