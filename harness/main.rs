fn main() -> std::process::ExitCode {
    oversub::cli::main()
}
