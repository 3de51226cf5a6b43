//! The list of events that `callmon events` prints.

use super::table::{Cell, Columns, Format};
use super::text::{Terminal, TextStyle, escape_control_chars};
use crate::model::{EventEntry, EventGroup};
use callmon_events::formulas::FORMULAS;
use callmon_events::sysfs::{Pmu, Role};
use serde_json::json;
use std::io::{self, Write};

const INDENT: &str = "  ";

fn get_heading(group: EventGroup) -> &'static str {
    match group {
        EventGroup::Preset => "Presets",
        EventGroup::Software => "Software events",
        EventGroup::Hardware => "Generic hardware events",
        EventGroup::Arm => "Arm architectural events",
        EventGroup::Core => "Core PMU events",
        EventGroup::SystemWide => "System-wide events, never attributed to a function",
    }
}

fn describe_pmu(pmu: &Pmu<'_>) -> String {
    let cpus = match pmu.role {
        Role::Core => {
            pmu.read_attribute("cpus").map_or("core".to_owned(), |cpus| format!("cores {cpus}"))
        }
        _ => format!("system-wide, read on CPU {}", pmu.read_serving_cpus().unwrap_or_default()),
    };
    let capabilities = ["slots", "threshold_max"].map(|name| (name, pmu.read_capability(name)));
    let supported = capabilities.iter().filter(|(_, value)| *value > 0);
    let supported: String = supported.map(|(name, value)| format!("; {name} {value}")).collect();
    let mut terms = Vec::new();
    pmu.for_each_name("format", |term| terms.push(term.to_owned()));
    terms.sort();
    format!("{cpus}{supported}; terms: {}", terms.join(", "))
}

fn write_wrapped(
    out: &mut dyn Write,
    indent: &str,
    words: &[&str],
    width: usize,
) -> io::Result<()> {
    let mut line = indent.to_owned();
    for word in words {
        if line.len() > indent.len() && line.len() + word.len() > width {
            writeln!(out, "{}", std::mem::replace(&mut line, indent.to_owned()).trim_end())?;
        }
        line.extend([&escape_control_chars(word), "  "]);
    }
    if words.is_empty() { Ok(()) } else { writeln!(out, "{}", line.trim_end()) }
}

fn write_preset(out: &mut dyn Write, name: &str, events: &[String]) -> io::Result<()> {
    let has_input = |input: &&str| events.iter().any(|event| event == input);
    let mut formulas: Vec<_> =
        FORMULAS.iter().filter(|it| it.preset == name && it.inputs.iter().all(has_input)).collect();
    formulas.dedup_by_key(|formula| formula.name);
    let labels = [name].into_iter().chain(std::iter::repeat(""));
    (labels.zip(formulas))
        .try_for_each(|(label, it)| writeln!(out, "{INDENT}{label:10}{} = {it}", it.name))
}

/// Writes the available events, then the unavailable ones grouped by cause.
fn write_group(out: &mut dyn Write, entries: &[EventEntry], terminal: Terminal) -> io::Result<()> {
    let width = terminal.width.unwrap_or(usize::MAX).min(100);
    let (mut available, mut causes) = (Vec::new(), Vec::new());
    for EventEntry { group, name, events } in entries {
        match events {
            Ok(events) if *group == EventGroup::Preset => write_preset(out, name, events)?,
            Ok(_) => available.push(name.as_str()),
            Err(cause) => causes.extend((!causes.contains(cause)).then_some(*cause)),
        }
    }
    write_wrapped(out, INDENT, &available, width)?;
    for cause in causes {
        writeln!(
            out,
            "{INDENT}{}",
            terminal.apply_style(TextStyle::Warning, &format!("unavailable: {cause}"))
        )?;
        let unavailable = entries.iter().filter(|entry| entry.events == Err(cause));
        let names: Vec<_> = unavailable.map(|entry| entry.name.as_str()).collect();
        write_wrapped(out, &INDENT.repeat(2), &names, width)?;
    }
    Ok(())
}

pub fn write(
    out: &mut dyn Write,
    entries: &[EventEntry],
    pmus: &[Pmu<'_>],
    format: Format,
    terminal: Terminal,
) -> io::Result<()> {
    let mut columns = Columns::<EventEntry>::default();
    columns.add("name", None, |entry| Cell::text(entry.name.clone()));
    columns.add("group", None, |entry| {
        Cell::text(json!(entry.group).as_str().unwrap_or("").to_owned())
    });
    columns.add("available", None, |entry| Cell::Flag(entry.events.is_ok()));
    columns.add("reason", None, |entry| {
        Cell::or_empty(entry.events.as_ref().err(), |cause| Cell::text(cause.to_string()))
    });
    match format {
        Format::Csv => columns.write_csv(out, entries),
        Format::Json => writeln!(out, "{:#}", json!({ "events": columns.to_json_rows(entries) })),
        Format::Text => {
            for group in entries.chunk_by(|a, b| a.group == b.group) {
                writeln!(
                    out,
                    "{}",
                    terminal.apply_style(TextStyle::Bold, get_heading(group[0].group))
                )?;
                write_group(out, group, terminal)?;
                writeln!(out)?;
            }
            writeln!(
                out,
                "{}",
                terminal.apply_style(TextStyle::Bold, "PMUs, for pmu/term=value/")
            )?;
            pmus.iter().try_for_each(|pmu| {
                writeln!(
                    out,
                    "{INDENT}{}",
                    escape_control_chars(&format!("{}: {}", pmu.name, describe_pmu(pmu)))
                )
            })
        }
    }
}
