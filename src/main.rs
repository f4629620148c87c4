fn main() -> std::process::ExitCode {
    gracestop::main()
}
