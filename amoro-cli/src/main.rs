//! The `amoro` command.

fn main() -> std::process::ExitCode {
    amoro_cli::main(std::env::args_os()).into()
}
