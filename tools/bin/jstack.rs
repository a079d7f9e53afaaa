fn main() -> std::process::ExitCode {
    vmd_tools::jstack::main()
}
