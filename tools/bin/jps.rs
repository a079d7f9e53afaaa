fn main() -> std::process::ExitCode {
    vmd_tools::jps::main()
}
