//! The `feedline` program, for use without Python.

use std::process::ExitCode;

fn main() -> ExitCode {
    feedline_cli::run(std::env::args_os().skip(1), &feedline::Cancel::default()).into()
}
