//! Parses a gcc or clang command line.

use crate::toolchain::response_files;
use callmon_build::{Artifact, Exclusions};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Options whose value is the next argument, which is therefore not an input file.
const OPTIONS_WITH_VALUE: &str = "-o -x -I -L -l -D -U -B -T -J -e -u -z -MF -MT -MQ -MJ -include -imacros \
    -isystem -iquote -idirafter -iprefix -isysroot -include-pch -Xlinker -Xassembler -Xpreprocessor \
    -Xclang -mllvm -meabi -target --sysroot --param -dumpbase -dumpdir -aux-info";

/// The extensions of files that are compiled, as opposed to assembled or linked.
const SOURCE_EXTENSIONS: &str =
    "c i h cc cp cxx cpp c++ ii hh hpp hxx cppm m mm f for ftn fpp f90 f95 f03 f08";

#[derive(Default)]
pub struct CommandLine {
    pub sources: Vec<PathBuf>,
    /// Objects, libraries and assembly.
    pub other_inputs: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    /// The options that select the compilation target.
    pub target_options: Vec<OsString>,
    /// The entries of gcc's exclusion lists, which the wrapper applies to every kind of hook.
    pub exclusions: Exclusions,
    pub optimizes: bool,
    pub lto: bool,
    /// Whether the user has chosen `-finstrument-functions` or one of its variants.
    pub has_function_hooks: bool,
    pub only_preprocesses: bool,
    stops_before_linking: bool,
    shared: bool,
}

impl CommandLine {
    pub fn parse(arguments: &[OsString]) -> Self {
        let tokens = arguments.iter().flat_map(expand_argument);
        let mut tokens = tokens.map(|token| token.to_string_lossy().into_owned());
        let mut line = Self::default();
        let mut language = String::from("none");
        while let Some(token) = tokens.next() {
            let takes_value = OPTIONS_WITH_VALUE.split_whitespace().any(|option| option == token);
            let value = if takes_value { tokens.next().unwrap_or_default() } else { String::new() };
            if let Some(joined) = token.strip_prefix("-x") {
                language = format!("{joined}{value}");
            } else if token.starts_with('-') && token != "-" {
                line.record_option(&token, value);
            } else if is_source(Path::new(&token), &language) {
                line.sources.push(token.into());
            } else {
                line.other_inputs.push(token.into());
            }
        }
        line
    }

    fn record_option(&mut self, option: &str, value: String) {
        match option.split_once('=').unwrap_or((option, "")) {
            ("-E" | "-M" | "-MM" | "-fsyntax-only", _) => self.only_preprocesses = true,
            ("-c" | "-S" | "-r" | "-Wl,-r" | "--precompile", _) => self.stops_before_linking = true,
            ("-shared" | "--shared", _) => self.shared = true,
            ("-flto" | "-fno-lto", _) => self.lto = option != "-fno-lto",
            ("-target" | "--target" | "--sysroot" | "--gcc-toolchain" | "-m32" | "-mx32", _) => {
                let tokens = [option.into(), value].into_iter().filter(|token| !token.is_empty());
                self.target_options.extend(tokens.map(OsString::from));
            }
            ("-finstrument-functions-exclude-file-list", list) => {
                self.exclusions.files.extend(Exclusions::split(list));
            }
            ("-finstrument-functions-exclude-function-list", list) => {
                self.exclusions.functions.extend(Exclusions::split(list));
            }
            _ if option.starts_with("-finstrument-function") => self.has_function_hooks = true,
            _ if option.starts_with("-O") => self.optimizes = option != "-O0",
            _ if option.starts_with("-o") => {
                self.output = Some(format!("{}{value}", &option[2..]).into())
            }
            _ => {}
        }
    }

    /// Returns the kind of artifact linked, or `None` if the command does not link.
    pub fn get_artifact(&self) -> Option<Artifact> {
        let is_header = |source: &PathBuf| get_extension(source).starts_with('h');
        let has_linkable_input = match &self.sources[..] {
            [] => !self.other_inputs.is_empty() || self.output.is_some(),
            sources => !sources.iter().all(is_header),
        };
        let links = has_linkable_input && !self.only_preprocesses && !self.stops_before_linking;
        links.then_some(if self.shared { Artifact::SharedLibrary } else { Artifact::Executable })
    }
}

fn get_extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_source(path: &Path, language: &str) -> bool {
    match language {
        "none" => SOURCE_EXTENSIONS.split(' ').any(|known| known == get_extension(path)),
        language => !language.starts_with("assembler"),
    }
}

/// Expands a response file argument. An invalid `@file` is left for the compiler to report.
pub fn expand_argument(argument: &OsString) -> Vec<OsString> {
    response_files::expand(vec![argument.clone()]).unwrap_or_else(|_| vec![argument.clone()])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> CommandLine {
        CommandLine::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn only_a_final_link_has_an_artifact() {
        for (line, artifact) in [
            ("a.c", Some(Artifact::Executable)),
            ("-xc - -MD -MF a.d", Some(Artifact::Executable)),
            ("a.o -Xlinker -E -o a", Some(Artifact::Executable)),
            ("-shared -Wl,--whole-archive,liba.a -oliba.so", Some(Artifact::SharedLibrary)),
            ("-c a.c -o a.o", None),
            ("-MM a.c", None),
            ("-r a.o b.o -o c.o", None),
            ("all.hpp -o all.hpp.gch", None),
            ("-Wl,--version -I include", None),
            ("-print-search-dirs", None),
        ] {
            assert_eq!(parse(line).get_artifact(), artifact, "{line}");
        }
    }

    #[test]
    fn parse_separates_sources_from_other_inputs_and_option_values() {
        let line = parse("-include config.h a.F90 b.S -x c++ c.in -x none d.o -MT e.c");
        assert_eq!(line.sources, ["a.F90", "c.in"].map(PathBuf::from));
        assert_eq!(line.other_inputs, ["b.S", "d.o"].map(PathBuf::from));
    }
}
