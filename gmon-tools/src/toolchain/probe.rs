//! Recognises the programs that build systems compile to test the compiler. With the runtime
//! linked in, each would write a profile.

use super::command_line::CommandLine;

/// The file name prefixes of autoconf's and CMake's test programs.
const PROBE_PREFIXES: [&str; 2] = ["conftest.", "cmTC_"];
/// The directories in which CMake and Meson build test programs.
const PROBE_DIRECTORIES: [&str; 6] = [
    "CMakeTmp",
    "CMakeScratch",
    "CompilerIdC",
    "CompilerIdCXX",
    "CompilerIdFortran",
    "meson-private",
];

pub fn is_probe(line: &CommandLine) -> bool {
    let directory = std::env::current_dir().unwrap_or_default();
    let files = line.sources.iter().chain(&line.other_inputs).chain(&line.output);
    // Only the last 3 path components are matched: a project's ancestor may have such a name.
    let mut names = files.chain([&directory]).flat_map(|path| path.iter().rev().take(3));
    let is_probe_name = |name: &str| {
        PROBE_DIRECTORIES.contains(&name)
            || PROBE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    names.any(|name| is_probe_name(&name.to_string_lossy())) || is_parent_configure_script()
}

/// Hand-written configure scripts use arbitrary test names. `make configure` must not match.
fn is_parent_configure_script() -> bool {
    let parent = std::os::unix::process::parent_id();
    let cmdline = std::fs::read_to_string(format!("/proc/{parent}/cmdline")).unwrap_or_default();
    let mut names =
        cmdline.split('\0').map(|argument| argument.rsplit('/').next().unwrap_or(argument));
    let program = names.next().unwrap_or_default();
    let is_interpreter = program.ends_with("sh")
        || ["python", "perl", "ruby"].iter().any(|name| program.starts_with(name));
    program == "configure" || (is_interpreter && names.next() == Some("configure"))
}
