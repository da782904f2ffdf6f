//! The `maybeset` command, for the package's console script.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use pyo3::prelude::*;

/// Runs the command and gives its exit status. It may end the process instead.
#[pyfunction]
pub fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
    let status = py.detach(|| maybeset_cli::run(arguments));
    // Rust flushes its standard output at exit only when `main` is Rust's.
    std::io::stdout().flush()?;
    Ok((0..=u8::MAX).find(|&code| ExitCode::from(code) == status).unwrap_or(2))
}
