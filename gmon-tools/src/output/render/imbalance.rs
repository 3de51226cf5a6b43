//! The load imbalance report: each function's minimum, mean and maximum over processes or threads.

use super::flat::{add_identity_columns, add_label_column};
use super::overview::RenderContext;
use super::table::{Cell, Columns, Format};
use super::text::escape_control_chars;
use super::units::{format_count, format_duration};
use crate::analysis::flat::Order;
use crate::analysis::imbalance::{Distribution, ImbalanceRow, LoadImbalance};
use std::io::{self, Write};

type GetDistribution = fn(&ImbalanceRow) -> Option<&Distribution>;

/// The text format shows all columns only for the distribution that the rows are sorted by.
fn add_distribution_columns(
    columns: &mut Columns<'_, ImbalanceRow>,
    key: &str,
    is_shown: bool,
    get_distribution: GetDistribution,
) {
    let is_time = key != "calls";
    let unit = if is_time { "_seconds" } else { "" };
    let exact = move |value| if is_time { Cell::time(value) } else { Cell::Count(value) };
    let mean = if is_time { Cell::Nanoseconds } else { Cell::Ratio };
    let title = |title| is_shown.then_some(title);
    let first = format!("{key} min");
    columns.add(&format!("min_{key}{unit}"), title(&*first), move |row| {
        Cell::or_empty(get_distribution(row), |distribution| exact(distribution.min))
    });
    columns.add(&format!("mean_{key}{unit}"), title("mean"), move |row| {
        Cell::or_empty(get_distribution(row), |distribution| mean(distribution.mean))
    });
    columns.add(&format!("max_{key}{unit}"), title("max"), move |row| {
        Cell::or_empty(get_distribution(row), |distribution| exact(distribution.max))
    });
    columns.add(&format!("{key}_imbalance"), title("max/mean"), move |row| {
        Cell::or_empty(get_distribution(row).and_then(Distribution::compute_imbalance), Cell::Ratio)
    });
    columns.add(&format!("max_{key}_in"), title("max in"), move |row| {
        Cell::or_empty(
            get_distribution(row).and_then(|distribution| distribution.max_group.as_deref()),
            |it| Cell::text(it.to_owned()),
        )
    });
}

/// `task_noun` is the plural name of the tasks, such as "threads".
pub fn write(
    out: &mut dyn Write,
    context: RenderContext<'_>,
    imbalance: &LoadImbalance,
    order: Order,
    task_noun: &str,
) -> io::Result<()> {
    let mut columns = Columns::<ImbalanceRow>::default();
    add_identity_columns(&mut columns, context.profile, |row| row.sum.function);
    columns.add("self_seconds", None, |row| Cell::time(row.sum.self_values.ns));
    columns.add("total_seconds", None, |row| Cell::time(row.sum.total.ns));
    columns.add("calls", None, |row| Cell::or_empty(row.sum.calls, Cell::Count));
    let (by_total, by_calls) = (order == Order::Total, order == Order::Calls);
    add_distribution_columns(&mut columns, "self", !by_total && !by_calls, |row| {
        Some(&row.self_values)
    });
    add_distribution_columns(&mut columns, "total", by_total, |row| Some(&row.total));
    add_distribution_columns(&mut columns, "calls", by_calls, |row| row.calls.as_ref());
    if !by_calls && context.overview.calls > 0 {
        columns.add("", Some("calls min"), |row| {
            Cell::or_empty(row.calls.as_ref(), |it| Cell::Count(it.min))
        });
        columns.add("", Some("max"), |row| {
            Cell::or_empty(row.calls.as_ref(), |it| Cell::Count(it.max))
        });
    }
    add_label_column(&mut columns, context.profile, |row| row.sum.function);
    if context.format != Format::Text {
        return context.write_table(out, "functions", &columns, &imbalance.rows);
    }
    context.write_header(out)?;
    let Distribution { min, mean, max, max_group: max_in } = &imbalance.task_time;
    let [min, mean, max] = [*min as f64, *mean, *max as f64].map(format_duration);
    let max_label =
        max_in.as_deref().map(|it| format!(" in {}", escape_control_chars(it))).unwrap_or_default();
    let task_count = format_count(imbalance.task_count);
    writeln!(
        out,
        "time of each of {task_count} {task_noun}: min {min}, mean {mean}, max {max}{max_label}\n"
    )?;
    columns.write_text(out, &imbalance.rows, context.terminal)
}
