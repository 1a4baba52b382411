//! A file that may become a member of a sample.

use std::ops::Range;

use feedline_core::Error;

#[derive(Clone, Debug)]
pub(crate) struct File {
    pub path: Vec<u8>,
    pub size: u64,
    pub storage: Storage,
}

/// Where a file's bytes are.
#[derive(Clone, Debug)]
pub(crate) enum Storage {
    /// In a range of an archive. `detail` is for the archive's container, which gets it as the member's detail.
    Embedded { range: Range<u64>, detail: [u64; 3] },
    /// In a stored object of its own.
    Separate { version: String },
    /// The file cannot be read. The error is raised only if the file turns out to be needed.
    Unreadable(Box<Error>),
}
