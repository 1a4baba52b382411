//! The `ls` and `cp` commands, for files on disk or in any store.

use std::sync::Arc;

use feedline::tools::{self, CopyOptions};
use feedline::{Cancel, Result, StorageOptions, printable};
use feedline_store::{Listed, Store};
use indicatif::HumanBytes;

use crate::arguments::{Cp, Ls};
use crate::report::{Report, counted, format_time};

pub fn ls(arguments: &Ls, cancel: &Cancel) -> Result<Report> {
    let found =
        tools::ls(&Store::new(&arguments.storage.options()), &arguments.source, arguments.recursive, cancel)?;
    let line = |Listed { url, size, modified, .. }: &Listed| {
        let time = format_time(*modified);
        let size = if url.ends_with('/') { String::new() } else { size.to_string() };
        if arguments.long { format!("{size:>13}  {time:19}  {}", printable(url)) } else { printable(url) }
    };
    Ok(Report::new(found.iter().map(line).collect::<Vec<_>>().join("\n"), &found, &[]))
}

pub fn cp(arguments: &Cp, cancel: &Cancel) -> Result<Report> {
    let from = Arc::new(Store::new(&arguments.storage.options()));
    let to = arguments.dest_profile.as_ref().map_or(from.clone(), |profile| {
        let mut options = StorageOptions::default();
        options.profile = Some(profile.clone());
        Arc::new(Store::new(&options))
    });
    let options =
        CopyOptions { recursive: arguments.recursive, overwrite: arguments.overwrite, progress: true };
    let done = tools::copy(&from, &arguments.sources, &to, &arguments.destination, options, cancel)?;
    let text = format!(
        "{} copied ({}), {} there already",
        counted(done.copied, "file"),
        HumanBytes(done.bytes),
        done.skipped
    );
    Ok(Report::new(text, &done, from.take_warning().as_slice()))
}
