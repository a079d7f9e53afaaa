fn main() -> std::process::ExitCode {
    vmd_tools::jmap::main()
}
