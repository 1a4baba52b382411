//! The data commands. They are a library so that the Python package can ship them too.

use std::ffi::OsString;
use std::io::Write;

use clap::{Parser, Subcommand};
use feedline::{Cancel, Error, ErrorKind, OpenOptions};

const DATA_FAULT: u8 = 1;
const WRONG_CALL: u8 = 2;

/// Feeds training jobs from tar shards on disk or S3.
#[derive(Parser)]
#[command(name = "feedline", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Train a small net on MNIST digits, from shards made on the spot (Python package only)
    #[command(disable_help_flag = true)]
    Demo {
        #[arg(allow_hyphen_values = true, hide = true)]
        rest: Vec<OsString>,
    },
    /// Scan shards and put an index beside each, so that no reader has to scan them
    Index {
        /// Paths or s3:// URLs: shards, folders, brace patterns or globs
        #[arg(required = true)]
        sources: Vec<String>,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
}

/// Runs the command in `arguments`, which leave out the program's name, and gives the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>, cancel: &Cancel) -> u8 {
    let outcome = match Arguments::try_parse_from(std::iter::once("feedline".into()).chain(arguments)) {
        Ok(Arguments { command: Command::Index { sources, json } }) => index(&sources, json, cancel),
        Ok(Arguments { command: Command::Demo { .. } }) => Err(ErrorKind::Argument
            .error("the demo trains with PyTorch. Install the Python package, and run its `feedline demo`")),
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { WRONG_CALL } else { 0 };
        }
    };
    match outcome {
        Ok(text) => match writeln!(std::io::stdout(), "{text}") {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => DATA_FAULT,
            _ => 0,
        },
        Err(error) => {
            eprintln!("feedline: {error}");
            if error.kind() == ErrorKind::Argument { WRONG_CALL } else { DATA_FAULT }
        }
    }
}

fn index(sources: &[String], json: bool, cancel: &Cancel) -> Result<String, Error> {
    let mut options = OpenOptions::default();
    (options.progress, options.cancel) = (true, cancel.clone());
    let shards = feedline::write_indexes(sources, &options)?;
    shards
        .iter()
        .flat_map(|shard| &shard.warnings)
        .for_each(|warning| eprintln!("feedline: warning: {warning}"));
    let samples: u64 = shards.iter().map(|shard| shard.samples).sum();
    let ignored: u64 = shards.iter().map(|shard| shard.ignored).sum();
    Ok(match json {
        true => serde_json::json!({ "samples": samples, "ignored": ignored, "shards": shards }).to_string(),
        false => format!("{samples} samples in {} shards; {ignored} other files ignored", shards.len()),
    })
}
