//! Tar shards. A tar has no table of contents, so it is scanned once, and the index from that scan is kept.

mod as_folder;
mod container;
mod entries;
mod format;
mod index;
mod indexer;
mod lazy;
mod manifest;
mod manifest_writer;
mod pack_note;
mod packs;
mod scan;

pub use container::Tar;
pub(crate) use format::TarFormat;
pub use format::{ENDINGS, publish_index};
pub use index::Index;
pub use indexer::write_sidecar;
pub(crate) use lazy::{Wanted, open_lazily};
pub(crate) use manifest::Manifest;
pub use manifest_writer::ManifestWriter;
pub use pack_note::PackNote;
pub use packs::unfinished_packs;
pub use scan::scan_file;

pub use crate::digest::{TAR_BLOCK, tar_bytes};
