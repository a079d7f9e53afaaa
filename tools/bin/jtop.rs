fn main() -> std::process::ExitCode {
    vmd_tools::jtop::main()
}
