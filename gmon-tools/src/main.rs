fn main() -> std::process::ExitCode {
    callmon_tools::cli::main()
}
