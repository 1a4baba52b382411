//! Tar shards. A tar has no table of contents, so it is scanned once, and the index from that scan is kept.

mod as_folder;
mod container;
mod entries;
mod format;
mod index;
mod indexer;
mod pack_note;
mod scan;

pub use container::{Tar, unfinished_packs};
pub(crate) use format::TarFormat;
pub use format::{ENDINGS, publish_index};
pub use index::Index;
pub use indexer::write_sidecar;
pub use pack_note::PackNote;
pub use scan::scan_file;

pub use crate::digest::{TAR_BLOCK, tar_bytes};
