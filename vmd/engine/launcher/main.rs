fn main() {
    vmd_launcher::main()
}
