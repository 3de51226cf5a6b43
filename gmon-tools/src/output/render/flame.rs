//! Flame graphs, and the folded stacks that they are drawn from.

use super::names::get_base_name;
use super::overview::build_header_fields;
use super::text::{escape_control_chars, truncate_to_width};
use crate::analysis::folded::{fold_stacks, fold_visible_stacks};
use crate::analysis::metric::Metric;
use crate::analysis::overview::Overview;
use crate::analysis::tree::CallTree;
use crate::model::{FunctionId, FunctionKind, Profile, Table};
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use std::hash::BuildHasher;
use std::io::{self, Write};

const MAX_SUBTITLE_WIDTH: usize = 140;
const MAX_PLAIN_LABEL_LENGTH: usize = 20;

/// A semicolon would start another frame, and a trailing number would be parsed as a count.
fn escape_frame_name(name: &str) -> String {
    let name = escape_control_chars(name).replace(';', ":");
    match name.rsplit_once(' ') {
        Some((start, end)) if end.parse::<f64>().is_ok() => format!("{start}\u{a0}{end}"),
        _ if name.starts_with("# ") => name.replacen(' ', "\u{a0}", 1),
        _ => name,
    }
}

/// The SVG truncates labels on the right, so a long label starts with the unqualified name.
pub fn format_frame_label(name: &str) -> String {
    let base_name = (name.len() > MAX_PLAIN_LABEL_LENGTH).then(|| get_base_name(name));
    match base_name.filter(|base_name| !name.starts_with(base_name)) {
        Some(base_name) => escape_frame_name(&format!("{base_name} · {name}")),
        None => escape_frame_name(name),
    }
}

pub fn write_folded(
    out: &mut dyn Write,
    profile: &Profile,
    tree: &CallTree,
    metric: &Metric,
) -> io::Result<()> {
    let names = profile.functions.map(|function| escape_frame_name(&function.name));
    fold_stacks(tree, &names, metric, 0, |stack, value| writeln!(out, "{stack} {value}"))
}

pub fn build_frame_labels(profile: &Profile) -> Table<FunctionId, String> {
    profile.functions.map(|function| format_frame_label(&function.name))
}

/// Orange for the executable, green for libraries, violet for regions, blue for off-CPU, else grey.
fn build_palette(profile: &Profile) -> PaletteMap {
    let mut palette = PaletteMap::default();
    for function in profile.functions.iter() {
        let hash = rustc_hash::FxBuildHasher.hash_one(&function.name);
        let vary = |base: u8, range: u64, shift: u32| base + ((hash >> shift) % range) as u8;
        let is_library =
            function.module.is_some_and(|module| !profile.modules[module].is_executable);
        let (r, g, b) = match function.kind {
            FunctionKind::Code if is_library => {
                (vary(120, 50, 8), vary(195, 25, 16), vary(140, 40, 24))
            }
            FunctionKind::Code => (vary(240, 15, 8), vary(135, 75, 16), vary(70, 40, 24)),
            FunctionKind::Region => (195, 165, 235),
            FunctionKind::Group | FunctionKind::Synthetic(_) => (200, 203, 208),
        };
        palette.insert(format_frame_label(&function.name), Color { r, g, b });
    }
    palette.insert("[waiting]", Color { r: 130, g: 175, b: 240 });
    palette.insert("[deeper]", Color { r: 200, g: 203, b: 208 });
    palette.insert("", Color { r: 200, g: 203, b: 208 });
    palette
}

/// The style that all flame graphs share.
pub fn build_options<'a>(title: String, subtitle: String, metric: &Metric) -> Options<'a> {
    let mut options = Options::default();
    options.title = title;
    options.subtitle = Some(subtitle);
    options.count_name =
        if metric.is_time() { "µs".into() } else { escape_control_chars(metric.name()).into() };
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 252, g: 252, b: 250 }));
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.frame_height = 18;
    options
}

pub fn write_svg(
    out: &mut dyn Write,
    profile: &Profile,
    overview: &Overview,
    tree: &CallTree,
    metric: &Metric,
    is_inverted: bool,
) -> io::Result<()> {
    let stacks = fold_visible_stacks(tree, &build_frame_labels(profile), metric, is_inverted);
    let mut lines: Vec<_> =
        stacks.into_iter().map(|(stack, value)| format!("{stack} {value}")).collect();
    if lines.is_empty() {
        lines.push("[nothing was sampled] 1".to_owned());
    }
    let fields = build_header_fields(overview);
    let get_field =
        |label| fields.iter().find(|field| field.0 == label).map(|field| field.1.clone());
    // The subtitle is a single line, in which diagnostics have priority.
    let available_width = MAX_SUBTITLE_WIDTH / overview.diagnostics.len().max(1);
    let notes = overview.diagnostics.iter().map(|note| {
        truncate_to_width(&escape_control_chars(&note.to_string()), available_width).into_owned()
    });
    let profiled = get_field("profiled").filter(|_| overview.diagnostics.is_empty());
    let subtitle: Vec<_> = get_field("clock").into_iter().chain(profiled).chain(notes).collect();
    let title = truncate_to_width(&get_field("command").unwrap_or("Flame graph".to_owned()), 80)
        .into_owned();
    let mut colours = build_palette(profile);
    let mut options = build_options(title, subtitle.join(" · "), metric);
    options.palette_map = Some(&mut colours);
    options.direction = if is_inverted { Direction::Inverted } else { Direction::Straight };
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
}
