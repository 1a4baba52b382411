//! Where each sample of a shard lies. A tar has no table of contents, so one is made and kept.

mod cache;
mod format;
mod names;
mod reader;
mod scan;
mod unpack;

pub(crate) use cache::{Indexer, SIDECAR_SUFFIX, cache_folder, write_sidecar};
pub(crate) use format::{Digest, Index, Member, Record, TAR_BLOCK, header_check};
pub(crate) use names::split_name;
pub(crate) use scan::scan_file;
