fn main() -> std::process::ExitCode {
    vmd_tools::jinfo::main()
}
