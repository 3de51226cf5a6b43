//! The options of gprof's command line.

use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Report {
    FileInfo,
    Sum,
    Flat,
    Graph,
    Counts,
    Source,
    FunctionOrder,
    FileOrder,
}

/// What a symspec filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Flat,
    Graph,
    Arcs,
    Time,
    Counts,
    Source,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symspec {
    pub subject: Subject,
    pub include: bool,
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileFormat {
    #[default]
    Auto,
    Magic,
    Bsd,
    Bsd44,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// If empty, all reports that the data allows, except those in `declined`.
    pub reports: BTreeSet<Report>,
    pub declined: BTreeSet<Report>,
    pub symspecs: Vec<Symspec>,
    pub format: FileFormat,

    pub by_line: bool,
    pub no_static: bool,
    pub only_functions: bool,
    pub static_calls: bool,
    pub symbol_file: Option<PathBuf>,
    pub object_map: Option<PathBuf>,

    pub brief: bool,
    pub traditional: bool,
    pub show_unused: bool,
    pub keep_mangled: bool,
    pub inline_file_names: bool,
    pub full_paths: bool,
    pub width: usize,

    pub source_directories: Vec<PathBuf>,
    pub annotate_all_lines: bool,
    pub separate_files: bool,
    pub min_count: u64,
    pub top_lines: usize,
}

impl Options {
    pub fn new() -> Self {
        Self { width: 80, min_count: 1, top_lines: 10, ..Self::default() }
    }

    /// Whether any requested report could show or match a source line.
    pub fn needs_lines(&self) -> bool {
        self.by_line
            || self.inline_file_names
            || !self.symspecs.is_empty()
            || self.is_any_requested([Report::Counts, Report::Source])
    }

    /// Whether any requested report is about the records of a gmon.out or one file's symbols.
    pub fn needs_executable(&self) -> bool {
        self.no_static
            || self.static_calls
            || self.symbol_file.is_some()
            || self.is_any_requested([Report::FileInfo, Report::Sum, Report::FileOrder])
    }

    fn is_any_requested(&self, reports: impl IntoIterator<Item = Report>) -> bool {
        reports.into_iter().any(|report| self.reports.contains(&report))
    }
}
