//! The differential flame graph: the later profile's widths, coloured by change.

use super::{format_change, notes::format_notes};
use crate::analysis::diff::{Comparison, CostKind, Side};
use crate::analysis::folded::{FoldedStack, fold_visible_stacks, join_stacks};
use crate::analysis::metric::Metric;
use crate::output::render::flame::{self, build_frame_labels, format_frame_label};
use crate::output::render::text::escape_control_chars;
use inferno::flamegraph::color::{Color, StrokeColor};
use rustc_hash::FxHashSet;
use std::io::{self, Write};

/// Makes white frames visible on the white background.
const OUTLINE: Color = Color { r: 200, g: 203, b: 208 };

fn fold_side(side: &Side, metric: &Metric) -> Vec<FoldedStack> {
    let Some(metric) = metric.find_in_profile(&side.profile.metadata) else { return Vec::new() };
    fold_visible_stacks(&side.tree, &build_frame_labels(&side.profile), &metric, false)
}

/// The frame labels of the functions whose self cost changed significantly.
fn find_changed_frames(comparison: &Comparison, metric: &Metric) -> FxHashSet<String> {
    let rows = comparison.rows.iter();
    let changed = rows
        .filter(|row| comparison.compute_change(row, metric, CostKind::SelfCost).is_significant());
    let functions = changed.map(|row| comparison.get_function(row));
    functions
        .map(|(profile, function)| format_frame_label(&profile.functions[function].name))
        .collect()
}

/// Calls have no stacks, so they are drawn as time.
pub fn write_svg(out: &mut dyn Write, comparison: &Comparison, metric: &Metric) -> io::Result<()> {
    let metric = if *metric == Metric::Calls { &Metric::Time } else { metric };
    let mut widths = join_stacks(comparison.sides.each_ref().map(|side| fold_side(side, metric)));
    if widths.values().all(|widths| widths[1] == 0) {
        widths.insert("[nothing was sampled]".to_owned(), [1, 1]);
    }
    let changed = find_changed_frames(comparison, metric);
    let line = |(stack, [before, after]): (String, [u64; 2])| {
        let leaf = stack.trim_end_matches(";[waiting]").rsplit(';').next().unwrap_or(&stack);
        format!("{stack} {} {after}", if changed.contains(leaf) { before } else { after })
    };
    let lines: Vec<_> = widths.into_iter().map(line).collect();

    let name = escape_control_chars(metric.name());
    let title =
        format!("{name}: {}", format_change(metric, comparison.compute_total_change(metric)));
    let legend =
        "widths are the later run's · red regressed, blue improved, white is not significant";
    let notes = format_notes(comparison)
        .into_iter()
        .map(|note| format!(" · note: {}", escape_control_chars(&note)));
    let subtitle = [legend.to_owned()].into_iter().chain(notes).collect();
    let mut options = flame::build_options(title, subtitle, metric);
    options.stroke_color = StrokeColor::Color(OUTLINE);
    inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
}
