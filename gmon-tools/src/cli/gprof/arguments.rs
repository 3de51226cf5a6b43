//! GNU gprof's options.

use super::getopt::{self, Definition, ValueKind::*};
use crate::compat::gprof::options::{FileFormat, Options, Report, Subject, Symspec};
use anyhow::{Result, anyhow, bail, ensure};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

const DEMANGLE: char = '\u{100}';
const NO_DEMANGLE: char = '\u{101}';
const INLINE_FILE_NAMES: char = '\u{102}';

const OPTIONS: &[Definition] = &[
    ('a', "no-static", NoValue),
    ('A', "annotated-source", OptionalAttached),
    ('b', "brief", NoValue),
    ('B', "", NoValue),
    ('c', "static-call-graph", NoValue),
    ('C', "exec-counts", OptionalAttached),
    ('d', "debug", OptionalAttached),
    ('D', "ignore-non-functions", NoValue),
    ('e', "", Required),
    ('E', "", Required),
    ('f', "", Required),
    ('F', "", Required),
    ('h', "help", NoValue),
    ('i', "file-info", NoValue),
    ('I', "directory-path", Required),
    ('J', "no-annotated-source", OptionalAttached),
    ('k', "", Required),
    ('l', "line", NoValue),
    ('L', "print-path", NoValue),
    ('m', "min-count", Required),
    ('n', "time", Required),
    ('N', "no-time", Required),
    ('O', "file-format", Required),
    ('p', "flat-profile", OptionalAttached),
    ('P', "no-flat-profile", OptionalAttached),
    ('q', "graph", OptionalAttached),
    ('Q', "no-graph", OptionalAttached),
    ('r', "function-ordering", NoValue),
    ('R', "file-ordering", Required),
    ('s', "sum", NoValue),
    ('S', "external-symbol-table", Required),
    ('t', "table-length", Required),
    ('T', "traditional", NoValue),
    ('v', "version", NoValue),
    ('w', "width", Required),
    ('x', "all-lines", NoValue),
    ('y', "separate-files", NoValue),
    ('z', "display-unused-functions", NoValue),
    ('Z', "no-exec-counts", OptionalAttached),
    (DEMANGLE, "demangle", OptionalAttached),
    (NO_DEMANGLE, "no-demangle", NoValue),
    (INLINE_FILE_NAMES, "inline-file-names", NoValue),
];

pub enum Request {
    Help,
    Version,
    Reports(Box<Options>, Vec<PathBuf>),
}

pub fn parse_request(arguments: Vec<OsString>) -> Result<Request> {
    let parsed = getopt::parse(arguments, OPTIONS)
        .map_err(|error| anyhow!("{error}; `callmon gprof --help` lists the options"))?;
    let mut options = Options::new();
    for (letter, value) in parsed.options {
        match (letter, value) {
            ('h', _) => return Ok(Request::Help),
            ('v', _) => return Ok(Request::Version),
            ('p' | 'P' | 'q' | 'Q' | 'B' | 'C' | 'Z' | 'A' | 'J', symspec) => {
                select_report(&mut options, letter, symspec.as_deref());
            }
            (_, Some(value)) => set_value(&mut options, letter, value)?,
            (_, None) => set_flag(&mut options, letter),
        }
    }
    ensure!(
        !options.reports.contains(&Report::FunctionOrder) || options.object_map.is_none(),
        "-r and -R cannot be combined; ask for one ordering at a time"
    );
    // gmon.sum keeps each arc's calling line.
    options.by_line |= options.reports.contains(&Report::Sum);
    options
        .source_directories
        .extend(std::env::var_os("GPROF_PATH").iter().flat_map(std::env::split_paths));
    Ok(Request::Reports(options.into(), parsed.operands.into_iter().map(PathBuf::from).collect()))
}

fn select_report(options: &mut Options, letter: char, symspec: Option<&OsStr>) {
    let is_arc =
        symspec.is_some_and(|text| text.to_string_lossy().replace("operator/", "").contains('/'));
    let (report, subject) = match letter {
        'p' | 'P' => (Report::Flat, Subject::Flat),
        'C' | 'Z' => (Report::Counts, Subject::Counts),
        'A' | 'J' => (Report::Source, Subject::Source),
        _ => (Report::Graph, if is_arc { Subject::Arcs } else { Subject::Graph }),
    };
    let include = "pqBCA".contains(letter);
    if include || symspec.is_some() {
        options.reports.insert(report);
    } else {
        options.reports.remove(&report);
        options.declined.insert(report);
    }
    symspec.into_iter().for_each(|text| add_symspec(options, &[subject], include, text));
}

fn add_symspec(options: &mut Options, subjects: &[Subject], include: bool, text: &OsStr) {
    let symspec = |&subject| Symspec { subject, include, text: text.display().to_string() };
    options.symspecs.extend(subjects.iter().map(symspec));
}

fn set_flag(options: &mut Options, letter: char) {
    match letter {
        'a' => options.no_static = true,
        'b' => options.brief = true,
        'c' => options.static_calls = true,
        'D' => options.only_functions = true,
        'i' => options.reports.extend([Report::FileInfo]),
        'l' => options.by_line = true,
        'L' => options.full_paths = true,
        'r' => options.reports.extend([Report::FunctionOrder]),
        's' => options.reports.extend([Report::Sum]),
        'T' => options.traditional = true,
        'x' => options.annotate_all_lines = true,
        'y' => options.separate_files = true,
        'z' => options.show_unused = true,
        DEMANGLE | NO_DEMANGLE => options.keep_mangled = letter == NO_DEMANGLE,
        INLINE_FILE_NAMES => options.inline_file_names = true,
        // -d, which enables GNU gprof's debug output, is ignored.
        _ => {}
    }
}

fn set_value(options: &mut Options, letter: char, value: OsString) -> Result<()> {
    let text = value.to_string_lossy();
    let number = |min: i64, max: i64| match text.trim().parse::<i64>() {
        Ok(number) => Ok(number.clamp(min, max)),
        Err(_) => Err(anyhow!("-{letter} needs a number, not `{text}`")),
    };
    match letter {
        'e' | 'f' => add_symspec(options, &[Subject::Graph], letter == 'f', &value),
        'E' | 'F' => add_symspec(options, &[Subject::Graph, Subject::Time], letter == 'F', &value),
        'n' | 'N' => add_symspec(options, &[Subject::Time], letter == 'n', &value),
        'k' => add_symspec(options, &[Subject::Arcs], false, &value),
        'I' => options.source_directories.extend(std::env::split_paths(&value)),
        'm' => options.min_count = number(0, i64::MAX)? as u64,
        't' => options.top_lines = number(0, i32::MAX.into())? as usize,
        'w' => options.width = number(1, 100_000)? as usize,
        'O' => options.format = parse_file_format(&text)?,
        'S' => options.symbol_file = Some(value.into()),
        'R' => {
            options.reports.insert(Report::FileOrder);
            options.object_map = Some(value.into());
        }
        DEMANGLE => {
            let styles = ["auto", "none", "gnu-v3", "rust", "java", "gnat", "dlang"];
            ensure!(styles.contains(&&*text), "unknown demangling style `{text}`; use auto");
            options.keep_mangled = text == "none";
        }
        _ => set_flag(options, letter),
    }
    Ok(())
}

fn parse_file_format(name: &str) -> Result<FileFormat> {
    Ok(match name.chars().next() {
        Some('a') => FileFormat::Auto,
        Some('m') => FileFormat::Magic,
        Some('b') => FileFormat::Bsd,
        Some('4') => FileFormat::Bsd44,
        _ => bail!("the file format `{name}` is not supported; use auto, magic, bsd or 4.4bsd"),
    })
}
