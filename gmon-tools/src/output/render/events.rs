//! Events in a report's header and tables, and the intervals of system-wide counts.

use super::overview::RenderContext;
use super::table::{Cell, Columns};
use super::text::escape_control_chars;
use super::units::{format_count, format_duration, format_three_digits};
use crate::analysis::events::{DerivedMetric, Finding, Interval, MIN_FINDING_PERCENT};
use crate::analysis::overview::Overview;
use crate::analysis::values::MetricValues;
use crate::model::{Metadata, SystemCount};
use callmon_events::formulas::Formula;
use serde_json::{Map, Value, json};
use std::io::{self, Write};

const NOT_COUNTED: &str = "not counted";
const MAX_SYSTEM_LINES: usize = 12;

fn mark_estimate(text: &str, is_estimate: bool) -> String {
    format!("{}{}", if is_estimate { "~" } else { "" }, escape_control_chars(text))
}

/// The heading of an event's column.
pub fn format_event_title(info: &Metadata, column: usize) -> String {
    mark_estimate(&info.events[column], info.get_counter_status(column).is_estimate())
}

pub fn format_metric_title(metric: &DerivedMetric) -> String {
    mark_estimate(metric.formula.name, metric.is_estimate)
}

pub fn get_unit(formula: &Formula) -> &'static str {
    if formula.operation.is_percent() { "%" } else { "" }
}

fn format_metric_value(formula: &Formula, value: f64) -> String {
    format_three_digits(value) + get_unit(formula)
}

fn format_rule(Finding { formula, rule, .. }: &Finding) -> String {
    let side = if rule.is_above { "above" } else { "below" };
    let (limit, unit, denominator) = (rule.limit, get_unit(formula), formula.inputs[1]);
    format!(
        "{formula} {side} {limit}{unit}, in a function with {MIN_FINDING_PERCENT}% or more of {denominator}"
    )
}

fn format_system_count(counter: &SystemCount) -> String {
    let total_interval = Interval::from_total(counter);
    let count_text = total_interval.count.map_or(NOT_COUNTED.to_owned(), |sum| {
        mark_estimate(&format_count(sum), total_interval.is_estimate)
    });
    let cpus = if counter.cpus > 1 {
        format!(", summed over {} CPUs", counter.cpus)
    } else {
        String::new()
    };
    format!(
        "{} {count_text} in {} ({}{cpus})",
        counter.name,
        format_duration(total_interval.length_ns as f64),
        counter.scope
    )
}

/// The header fields that describe events.
pub fn build_header_fields(overview: &Overview) -> Vec<(&'static str, String)> {
    let Overview { info, total, derived, findings, .. } = overview;
    let counted = info.events.iter().enumerate().map(|(column, name)| {
        format!(
            "{name} {}",
            mark_estimate(
                &format_count(total.get_event_count(column)),
                info.get_counter_status(column).is_estimate()
            )
        )
    });
    let events =
        counted.chain(info.list_uncounted_events().map(|name| format!("{name} {NOT_COUNTED}")));
    let metrics = derived.iter().filter_map(|metric| {
        let value = format_metric_value(metric.formula, metric.evaluate(total)?);
        Some(format!("{} {}", metric.formula.name, mark_estimate(&value, metric.is_estimate)))
    });
    let mut fields = vec![
        ("events", events.collect::<Vec<_>>().join("; ")),
        ("derived", metrics.collect::<Vec<_>>().join("; ")),
    ];
    fields.extend(
        info.system
            .iter()
            .take(MAX_SYSTEM_LINES)
            .map(|counter| ("system", format_system_count(counter))),
    );
    if let omitted_count @ 1.. = info.system.len().saturating_sub(MAX_SYSTEM_LINES) {
        fields.push((
            "system",
            format!("and {omitted_count} more; `callmon events PROFILE` lists them all"),
        ));
    }
    fields.extend(findings.iter().map(|finding| {
        let Finding { function, formula, rule, value } = finding;
        let (name, value) = (formula.name, format_metric_value(formula, *value));
        (
            "finding",
            format!(
                "{function} has {name} {value}: {} (rule: {})",
                rule.meaning,
                format_rule(finding)
            ),
        )
    }));
    fields
        .into_iter()
        .map(|(label, text)| (label, escape_control_chars(&text).into_owned()))
        .collect()
}

/// Adds the fields that only a profile with events has.
pub fn extend_json(report: &mut Value, overview: &Overview) {
    let Overview { info, total, derived, findings, .. } = overview;
    if info.counter_statuses.is_empty() && info.system.is_empty() && derived.is_empty() {
        return;
    }
    info.list_uncounted_events().for_each(|name| report["events"][name] = Value::Null);
    let counting = info.counter_statuses.iter().map(|(name, it)| {
        let status = json!({
            "counted": info.events.contains(name),
            "estimate": it.is_estimate(),
            "multiplexed": it.is_scaled,
            "running_share": it.multiplex_times.get_running_fraction(),
            "sample_period": (it.period > 0).then_some(it.period),
        });
        (name.clone(), status)
    });
    report["counting"] = counting.collect::<Map<_, _>>().into();
    let metrics = derived.iter().map(|it| (it.formula.name.to_owned(), it.evaluate(total).into()));
    report["metrics"] = metrics.collect::<Map<_, _>>().into();
    report["findings"] = (findings.iter())
        .map(|it| {
            json!({
                "function": it.function, "metric": it.formula.name, "value": it.value,
                "meaning": it.rule.meaning, "rule": format_rule(it),
            })
        })
        .collect();
    let columns = build_interval_columns(|interval: &Interval| interval);
    report["system"] = (info.system.iter())
        .map(|counter| {
            let mut fields = json!(columns.to_json_row(&Interval::from_total(counter)));
            (fields["name"], fields["scope"]) = (json!(counter.name), json!(counter.scope));
            fields["cpus"] = counter.cpus.into();
            fields["intervals"] =
                json!(columns.to_json_rows(&Interval::list_intervals(counter).collect::<Vec<_>>()));
            fields
        })
        .collect();
}

/// The columns that follow the counts: events that never ran, and derived metrics.
pub fn add_derived_columns<'a, R>(
    columns: &mut Columns<'a, R>,
    context: RenderContext<'a>,
    self_values: impl Fn(&R) -> &MetricValues + Copy + 'a,
) {
    for name in context.overview.info.list_uncounted_events() {
        columns.add(&format!("events.{name}"), None, |_| Cell::Empty);
        columns.add("", Some(name), |_| Cell::text(NOT_COUNTED));
    }
    for metric in context.overview.derived.iter().filter(|metric| metric.is_by_function) {
        let cell = if metric.formula.operation.is_percent() { Cell::Percent } else { Cell::Ratio };
        columns.add(
            &format!("metrics.{}", metric.formula.name),
            Some(&format_metric_title(metric)),
            move |row| Cell::or_empty(metric.evaluate(self_values(row)), cell),
        );
    }
}

fn build_interval_columns<'a, R>(
    get_interval: impl Fn(&R) -> &Interval + Copy + 'a,
) -> Columns<'a, R> {
    let mut columns = Columns::<R>::default();
    columns.add("start_seconds", Some("start"), move |row| Cell::time(get_interval(row).start_ns));
    columns.add("seconds", Some("length"), move |row| Cell::time(get_interval(row).length_ns));
    columns.add("count", Some("count"), move |row| {
        Cell::or_empty(get_interval(row).count, Cell::Count)
    });
    columns.add("per_second", Some("per second"), move |row| {
        Cell::or_empty(get_interval(row).compute_rate(), |rate| Cell::Count(rate.round() as u64))
    });
    columns.add("estimate", None, move |row| Cell::Flag(get_interval(row).is_estimate));
    columns
}

/// Every interval of every system-wide count.
pub fn write_intervals(out: &mut dyn Write, context: RenderContext<'_>) -> io::Result<()> {
    let system = context.overview.info.system.iter();
    let rows: Vec<_> = system
        .flat_map(|counter| Interval::list_intervals(counter).map(move |it| (counter, it)))
        .collect();
    let mut columns = build_interval_columns(|row: &(&SystemCount, Interval)| &row.1);
    columns.add("", Some(""), |(_, interval)| match interval.count {
        None => Cell::text(NOT_COUNTED),
        Some(_) => Cell::text(if interval.is_estimate { "estimate" } else { "" }),
    });
    columns.add("name", Some("event"), |(counter, _)| Cell::text(&*counter.name));
    columns.add("scope", Some("scope"), |(counter, _)| Cell::text(&*counter.scope));
    context.write_table(out, "intervals", &columns, &rows)
}
