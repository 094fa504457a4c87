fn main() -> std::process::ExitCode {
    posel_worker::main()
}
