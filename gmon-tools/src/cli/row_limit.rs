//! Limits a report to the terminal height, so that its first rows stay visible.

use crate::output::render::table::Format;
use crate::output::render::units::format_count;
use std::io::{self, Write};

/// The minimum number of table rows, even if the header fills the terminal.
const MIN_ROWS: usize = 10;

/// Parses the value of `--top`.
pub fn parse_top(text: &str) -> Result<usize, &'static str> {
    if text == "all" { Ok(usize::MAX) } else { text.parse().or(Err("expected a number, or `all`")) }
}

/// The maximum line count of a report, or `None` if unlimited.
#[derive(Clone, Copy)]
pub struct RowLimit(Option<usize>);

impl RowLimit {
    /// Only text on a terminal has a limit, and only if `has_explicit_limit` is false.
    pub fn for_stdout(format: Format, has_explicit_limit: bool) -> Self {
        // For the omitted-row count, a wrapped diagnostic and the shell prompt.
        const RESERVED_LINES: usize = 3;
        let size = terminal_size::terminal_size_of(io::stdout());
        let size = size.filter(|_| format == Format::Text && !has_explicit_limit);
        Self(size.map(|(_, height)| usize::from(height.0).saturating_sub(RESERVED_LINES)))
    }

    pub fn is_limited(self) -> bool {
        self.0.is_some()
    }

    pub fn can_fit(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> bool {
        self.0.is_none_or(|max_lines| {
            let mut text = Vec::new();
            write(&mut text).is_ok() && memchr::memchr_iter(b'\n', &text).count() <= max_lines
        })
    }

    /// Writes the longest prefix of `items` that fits, at least `min_count`. Returns the omitted count.
    pub fn write_fitting<T>(
        self,
        out: &mut dyn Write,
        items: &[T],
        min_count: usize,
        write: impl Fn(&mut dyn Write, &[T]) -> io::Result<()>,
    ) -> io::Result<usize> {
        let shown_count = self.0.map_or(items.len(), |max_lines| {
            let counts: Vec<_> = (min_count + 1..=items.len().min(max_lines)).collect();
            let extra_count =
                counts.partition_point(|&n| self.can_fit(|out| write(out, &items[..n])));
            items.len().min(min_count + extra_count)
        });
        write(out, &items[..shown_count]).map(|()| items.len() - shown_count)
    }

    /// Writes the rows that fit, followed by the omitted row count.
    pub fn write_rows<T>(
        self,
        out: &mut dyn Write,
        rows: &[T],
        write: impl Fn(&mut dyn Write, &[T]) -> io::Result<()>,
    ) -> io::Result<()> {
        match self.write_fitting(out, rows, MIN_ROWS, write)? {
            0 => Ok(()),
            extra_count => {
                writeln!(out, "{} more; -n all shows all", format_count(extra_count as u64))
            }
        }
    }
}
