fn main() -> std::process::ExitCode {
    vmd_tools::jhat::main()
}
