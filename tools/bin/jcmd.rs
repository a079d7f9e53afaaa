fn main() -> std::process::ExitCode {
    vmd_tools::jcmd::main()
}
