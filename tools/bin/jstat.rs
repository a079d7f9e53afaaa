fn main() -> std::process::ExitCode {
    vmd_tools::jstat::main()
}
