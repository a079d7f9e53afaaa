fn main() -> std::process::ExitCode {
    vmd_daemon::main()
}
