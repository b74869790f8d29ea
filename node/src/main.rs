fn main() -> std::process::ExitCode {
    nitro_node::main()
}
