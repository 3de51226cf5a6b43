//! The comparison of two profiles, as a table.

pub mod flame;
mod notes;

use super::flat::fit_label;
use super::names::{MAX_INLINE_NAME_WIDTH, NameAbbreviator};
use super::overview::{build_header_fields, to_json, write_note_lines};
use super::table::{Cell, Columns, Format};
use super::text::{Terminal, TextStyle, escape_control_chars};
use super::units::{format_count, format_duration};
use crate::analysis::diff::{Change, ChangeStatus, Comparison, CostKind, DiffRow, Regression};
use crate::analysis::metric::Metric;
use serde::Serialize;
use serde_json::{Value, json};
use std::io::{self, Write};

/// Abbreviated, so that the table fits 80 columns.
const NOT_SIGNIFICANT: &str = "n.s.";

#[derive(Clone, Copy)]
pub struct DiffReport<'a> {
    pub comparison: &'a Comparison,
    pub metric: &'a Metric,
    /// The cost that the text format shows.
    pub part: CostKind,
    pub rows: &'a [DiffRow],
    /// `None` without `--fail-over`.
    pub regressions: Option<&'a [Regression<'a>]>,
    pub terminal: Terminal,
}

fn get_cost_name(part: CostKind) -> &'static str {
    if part == CostKind::SelfCost { "self" } else { "total" }
}

/// The value of `status` in CSV and JSON.
fn get_status_key(status: ChangeStatus) -> &'static str {
    match status {
        ChangeStatus::Added => "added",
        ChangeStatus::Removed => "gone",
        ChangeStatus::Unchanged => "same",
        ChangeStatus::NotSignificant => "noise",
        ChangeStatus::Regressed => "grew",
        ChangeStatus::Improved => "shrank",
    }
}

fn format_value(metric: &Metric, value: f64) -> String {
    if *metric == Metric::Time {
        format_duration(value)
    } else {
        format_count(value.round() as u64)
    }
}

fn format_difference(metric: &Metric, change: Change) -> String {
    let sign = ["-", "", "+"][(change.after.cmp(&change.before) as isize + 1) as usize];
    format!("{sign}{}", format_value(metric, change.difference().abs()))
}

fn format_relative_change(change: Change) -> String {
    change.compute_percent().map_or_else(String::new, |percent| format!("{percent:+.1}%"))
}

/// `1.20 s -> 1.50 s, +300 ms (+25.0%), noise ±120 ms`
fn format_change(metric: &Metric, change: Change) -> String {
    let [before, after] = [change.before, change.after].map(|it| format_value(metric, it as f64));
    let percent =
        change.compute_percent().map(|_| format!(" ({})", format_relative_change(change)));
    let within = if change.is_significant() { "" } else { "within " };
    let noise = (change.noise > 0.0)
        .then(|| format!(", {within}noise ±{}", format_value(metric, change.noise)));
    let (percent, noise) = (percent.unwrap_or_default(), noise.unwrap_or_default());
    format!("{before} -> {after}, {}{percent}{noise}", format_difference(metric, change))
}

fn build_value_cell<'a>(metric: &Metric, value: u64) -> Cell<'a> {
    if *metric == Metric::Time { Cell::time(value) } else { Cell::Count(value) }
}

fn build_estimate_cell<'a>(metric: &Metric, value: f64) -> Cell<'a> {
    if *metric == Metric::Time { Cell::Nanoseconds(value) } else { Cell::Ratio(value.round()) }
}

impl<'a> DiffReport<'a> {
    fn get_status(self, row: &DiffRow) -> ChangeStatus {
        self.comparison.classify_change(row, self.metric, self.part)
    }

    /// The status in the text format.
    fn get_status_label(self, row: &DiffRow) -> &'static str {
        let is_zero = || self.comparison.compute_change(row, self.metric, self.part).is_zero();
        match self.get_status(row) {
            ChangeStatus::Added => "added",
            ChangeStatus::Removed => "removed",
            ChangeStatus::Unchanged if is_zero() => "",
            ChangeStatus::Unchanged => "same",
            ChangeStatus::NotSignificant => NOT_SIGNIFICANT,
            ChangeStatus::Regressed => "regressed",
            ChangeStatus::Improved => "improved",
        }
    }

    fn get_name(self, row: &DiffRow) -> &'a str {
        let (profile, function) = self.comparison.get_function(row);
        &profile.functions[function].name
    }

    fn get_group(self, row: &DiffRow) -> Option<&'a str> {
        let (profile, function) = self.comparison.get_function(row);
        profile.functions[function].group.as_deref()
    }

    /// Adds the CSV and JSON columns of one metric. `{}` in `key` is replaced by each column's
    /// prefix.
    fn add_change(
        self,
        columns: &mut Columns<'a, DiffRow>,
        key: &str,
        metric: &Metric,
        part: CostKind,
    ) {
        let mut add = |prefix, cell: fn(&Metric, Change) -> Cell<'a>| {
            let metric = metric.clone();
            columns.add(&key.replacen("{}", prefix, 1), None, move |row| {
                cell(&metric, self.comparison.compute_change(row, &metric, part))
            });
        };
        add("before", |metric, change| build_value_cell(metric, change.before));
        add("after", |metric, change| build_value_cell(metric, change.after));
        add("change", |metric, change| build_estimate_cell(metric, change.difference()));
        add("noise", |metric, change| build_estimate_cell(metric, change.noise));
    }

    fn build_keyed_columns(self) -> Columns<'a, DiffRow> {
        let (mut columns, comparison) = (Columns::<DiffRow>::default(), self.comparison);
        columns.add("name", None, move |row| Cell::text(self.get_name(row)));
        columns.add("module", None, move |row| {
            let (profile, function) = comparison.get_function(row);
            Cell::text(profile.get_module_name(function))
        });
        if self.rows.iter().any(|row| self.get_group(row).is_some()) {
            columns.add("thread", None, move |row| Cell::or_empty(self.get_group(row), Cell::text));
        }
        columns.add("status", None, move |row| Cell::text(get_status_key(self.get_status(row))));
        columns.add("change_percent", None, move |row| {
            Cell::or_empty(
                comparison.compute_change(row, self.metric, self.part).compute_percent(),
                Cell::Percent,
            )
        });
        for (index, key) in ["before_calls", "after_calls"].into_iter().enumerate() {
            columns.add(key, None, move |row| {
                let is_counted = row.0.iter().flatten().any(|it| it.calls.is_some());
                let calls = row.0[index].as_ref().map_or(is_counted.then_some(0), |it| it.calls);
                Cell::or_empty(calls, Cell::Count)
            });
        }
        for part in [CostKind::SelfCost, CostKind::Total] {
            let prefix = get_cost_name(part);
            self.add_change(&mut columns, &format!("{{}}_{prefix}_seconds"), &Metric::Time, part);
            for metric in comparison.list_common_events() {
                let name = metric.name();
                let key = format!("{{}}_{prefix}_events.{name}");
                self.add_change(&mut columns, &key, &metric, part);
            }
        }
        columns
    }

    fn build_text_columns(self) -> Columns<'a, DiffRow> {
        let (mut columns, Self { comparison, metric, part, .. }) =
            (Columns::<DiffRow>::default(), self);
        let change = move |row: &DiffRow| comparison.compute_change(row, metric, part);
        let prefix = if *metric == Metric::Calls { "calls" } else { get_cost_name(part) };
        columns.add("", Some(&format!("{prefix} before")), move |row| {
            build_value_cell(metric, change(row).before)
        });
        columns.add("", Some("after"), move |row| build_value_cell(metric, change(row).after));
        // A row that is zero on both sides is listed because of another metric.
        let build_numeric_cell = move |row: &DiffRow, text: fn(&Metric, Change) -> String| {
            let change = Some(change(row)).filter(|change| !change.is_zero());
            Cell::or_empty(change, |change| Cell::NumericText(text(metric, change)))
        };
        columns.add_optional("change", move |row| build_numeric_cell(row, format_difference));
        columns.add("", Some("%"), move |row| {
            build_numeric_cell(row, |_, change| format_relative_change(change))
        });
        if *metric != Metric::Calls {
            columns.add_optional("noise", move |row| {
                build_numeric_cell(row, |metric, change| {
                    format!("±{}", format_value(metric, change.noise))
                })
            });
        }
        for other in comparison.list_metrics().filter(|other| other != metric) {
            if !comparison.compute_total_change(&other).is_zero() {
                columns.add("", Some(other.clone().name()), move |row| {
                    let change = Some(comparison.compute_change(row, &other, part));
                    let change = change.filter(|change| change.before != change.after);
                    Cell::or_empty(change, |change| {
                        Cell::NumericText(format_difference(&other, change))
                    })
                });
            }
        }
        columns.add("", Some("status"), move |row| Cell::text(self.get_status_label(row)));
        let names =
            NameAbbreviator::from_names(comparison.rows.iter().map(|row| self.get_name(row)));
        columns.add_fitted("function", move |row, available_width| {
            self.format_label(&names, row, available_width)
        });
        columns
    }

    fn format_label(
        self,
        names: &NameAbbreviator<'_>,
        row: &DiffRow,
        available_width: usize,
    ) -> String {
        let (profile, function) = self.comparison.get_function(row);
        let group = self.get_group(row).map(|group| format!("{group}: ")).unwrap_or_default();
        fit_label(names, &group, profile, function, available_width)
    }

    pub fn write_notes(self, out: &mut dyn Write) -> io::Result<()> {
        write_note_lines(out, &notes::format_notes(self.comparison), self.terminal)
    }

    fn write_text(self, out: &mut dyn Write) -> io::Result<()> {
        let mut write_field = |label: &str, text: &str| {
            let label = format!("{:8}", escape_control_chars(label));
            writeln!(out, "{}  {text}", self.terminal.apply_style(TextStyle::Dim, &label))
        };
        for (label, side) in ["before", "after"].into_iter().zip(&self.comparison.sides) {
            let mut fields = build_header_fields(&side.overview);
            fields.retain(|field| matches!(field.0, "command" | "clock"));
            write_field(
                label,
                &fields.into_iter().map(|field| field.1).collect::<Vec<_>>().join("; "),
            )?;
        }
        for metric in self.comparison.list_metrics() {
            write_field(
                metric.name(),
                &format_change(&metric, self.comparison.compute_total_change(&metric)),
            )?;
        }
        self.write_notes(out)?;
        writeln!(out)?;
        self.build_text_columns().write_styled(out, self.rows, self.terminal, |row| {
            let text_style = match self.get_status(row) {
                ChangeStatus::Regressed | ChangeStatus::Added => TextStyle::Highlight,
                ChangeStatus::Unchanged | ChangeStatus::NotSignificant => TextStyle::Dim,
                _ => TextStyle::Plain,
            };
            (text_style, false)
        })?;
        if self.rows.iter().any(|row| self.get_status(row) == ChangeStatus::NotSignificant) {
            writeln!(
                out,
                "\n{NOT_SIGNIFICANT}: not significant (the change is within the noise); record longer runs"
            )?;
        }
        Ok(())
    }

    /// Formats what regressed, and by how much.
    pub fn describe_regression(self, regression: &Regression<'_>) -> String {
        let metric = self.metric.name();
        let name = |row| self.format_label(&NameAbbreviator::default(), row, MAX_INLINE_NAME_WIDTH);
        let subject = match regression.function {
            None => format!("total {metric}"),
            Some((row, _)) if *self.metric == Metric::Calls => format!("calls of {}", name(row)),
            Some((row, part)) => format!("{} {metric} of {}", get_cost_name(part), name(row)),
        };
        format!("{subject}: {}", format_change(self.metric, regression.change))
    }

    fn write_json(self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Report<T> {
            #[serde(flatten)]
            header: Value,
            functions: T,
        }
        let change_to_json = |change: Change| {
            json!({
                "before": build_value_cell(self.metric, change.before),
                "after": build_value_cell(self.metric, change.after),
                "noise": build_estimate_cell(self.metric, change.noise),
                "change_percent": change.compute_percent(),
            })
        };
        let regression_to_json = |regression: &Regression<'_>| {
            let mut object = change_to_json(regression.change);
            object["function"] = regression.function.map(|(row, _)| self.get_name(row)).into();
            object["part"] = regression.function.map(|(_, part)| get_cost_name(part)).into();
            object
        };
        let [before, after] = self.comparison.sides.each_ref().map(|side| to_json(&side.overview));
        let header = json!({
            "before": before,
            "after": after,
            "metric": self.metric.name(),
            "total": change_to_json(self.comparison.compute_total_change(self.metric)),
            "notes": notes::format_notes(self.comparison),
            "failures": self.regressions.map(|all| all.iter().map(regression_to_json).collect::<Vec<_>>()),
        });
        let columns = self.build_keyed_columns();
        let report = Report { header, functions: columns.to_json_rows(self.rows) };
        serde_json::to_writer_pretty(&mut *out, &report)?;
        writeln!(out)
    }

    pub fn write(self, out: &mut dyn Write, format: Format) -> io::Result<()> {
        match format {
            Format::Text => self.write_text(out),
            Format::Csv => self.build_keyed_columns().write_csv(out, self.rows),
            Format::Json => self.write_json(out),
        }
    }
}
