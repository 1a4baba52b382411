//! Tar shards. A tar has no table of contents, so an index of it is made and kept.

mod cache;
mod container;
mod format;
mod found;
mod note;
mod scan;
mod unpack;

pub use cache::{Indexer, write_sidecar};
pub use container::Tar;
pub use format::{Index, SIDECAR_SUFFIX};
pub use note::Note;
pub use scan::scan_file;
pub use unpack::Compression;

pub use crate::digest::{TAR_BLOCK, tar_bytes};
