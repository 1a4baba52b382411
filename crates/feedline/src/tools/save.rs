//! Saves a command's output, such as a preview or a trace.

use std::io::Write;

use feedline_core::{Cancel, Error, Result};
use feedline_store::{Location, StagedFile, Store};

use crate::dataset::Dataset;

/// Writes `content` to `url` atomically, with the storage options of `data`.
pub fn save(url: &str, content: &[u8], data: &Dataset, cancel: &Cancel) -> Result<()> {
    let mut staged = StagedFile::new(Location::parse(url)?)?;
    staged.file().write_all(content).map_err(|error| Error::io(staged.target(), &error))?;
    Store::new(&data.parts[0].shards.options.storage).publish(&mut staged, cancel).map(drop)
}
