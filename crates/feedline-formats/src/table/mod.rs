//! What the formats with rows and columns share.

mod indexed;
mod offsets;
mod shard;
mod windows;

pub(crate) use indexed::{Indexed, Stored, indexed};
pub(crate) use offsets::{Offsets, OffsetsBuilder};
#[cfg(feature = "arrow")]
pub(crate) use shard::partition_folders;
pub(crate) use shard::{TableFacts, key_prefix};
pub(crate) use windows::each_window;
