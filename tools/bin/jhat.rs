#[global_allocator]
static ALLOCATOR: vmd_tools::jhat::HugePages = vmd_tools::jhat::HugePages;

fn main() -> std::process::ExitCode {
    vmd_tools::jhat::main()
}
