//! The `maybeset` command as a program of its own.

fn main() -> std::process::ExitCode {
    maybeset_cli::run(std::env::args_os().collect())
}
