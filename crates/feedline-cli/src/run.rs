//! Parses a command line, runs the command and prints its report.

use std::ffi::OsString;
use std::io::Write;

use clap::Parser;
use feedline::{Cancel, ErrorKind, Result};

use crate::arguments::{Arguments, Command};
use crate::report::Report;
use crate::{bench, cache, checkpoints, data, files, inspect, terminal};

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
const USAGE_ERROR: u8 = 2;

/// Runs the command in `arguments`, which leave out the program's name, and returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>, cancel: &Cancel) -> u8 {
    // The command line's users load data from Python, so its advice names Python's keywords.
    feedline_core::spell_for_python();
    let Arguments { command, json } =
        match Arguments::try_parse_from(std::iter::once("feedline".into()).chain(arguments)) {
            Ok(arguments) => arguments,
            Err(help) if !help.use_stderr() => {
                let _ = help.print();
                return SUCCESS;
            }
            Err(usage) => {
                // clap quotes the arguments, which may hold secrets or control characters.
                eprint!("{}", terminal::text(&usage.to_string()));
                return USAGE_ERROR;
            }
        };
    match dispatch(command, cancel) {
        Ok(report) => print_report(report, json),
        Err(error) => {
            eprintln!("feedline: {}", terminal::text(&error.to_string()));
            if error.kind() == ErrorKind::Argument { USAGE_ERROR } else { FAILURE }
        }
    }
}

fn dispatch(command: Command, cancel: &Cancel) -> Result<Report> {
    match command {
        Command::Demo(_) | Command::Train(_) | Command::Predict(_) | Command::Convert(_) => Err(ErrorKind::Argument
            .error("this command needs a framework in Python. Install the Python package, and run its `feedline`")),
        Command::Pack(arguments) => data::pack(&arguments, cancel),
        Command::Tokenize(arguments) => data::tokenize(&arguments, cancel),
        Command::Index { sources, ranks, update } => data::index(&sources, &ranks, update, cancel),
        Command::Cache(arguments) => Ok(cache::run(&arguments)),
        Command::Inspect { sources } => {
            checkpoints::inspect(&sources, cancel).unwrap_or_else(|| inspect::run(&sources, cancel))
        }
        Command::Verify { sources, threads } => data::verify(&sources, threads, cancel),
        Command::Bench(arguments) => bench::run(&arguments, cancel),
        Command::Ls(arguments) => files::ls(&arguments, cancel),
        Command::Cp(arguments) => files::cp(&arguments, cancel),
        Command::Preview(arguments) => data::preview(&arguments, cancel),
    }
}

/// Returns the exit status. A closed pipe, as with `feedline ls | head`, is not a failure.
fn print_report(report: Report, as_json: bool) -> u8 {
    for warning in &report.warnings {
        eprintln!("feedline: warning: {}", terminal::text(warning));
    }
    let text = if as_json { terminal::json(report.json) } else { terminal::text(&report.text) };
    let end = if text.is_empty() { "" } else { "\n" };
    match write!(std::io::stdout(), "{text}{end}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => FAILURE,
        _ if report.failed => FAILURE,
        _ => SUCCESS,
    }
}
