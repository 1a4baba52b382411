//! Where each sample of a tar lies. A tar has no table of contents, so one is made and kept.

mod cache;
mod format;
mod found;
mod note;
mod scan;
mod unpack;

pub(crate) use cache::{Indexer, SIDECAR_SUFFIX, write_sidecar};
pub(crate) use format::{Index, header_check};
pub(crate) use note::Note;
pub(crate) use scan::scan_file;
pub(crate) use unpack::Compression;
