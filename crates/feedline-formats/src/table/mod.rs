//! What the formats with rows and columns share.

mod offsets;
mod shard;
mod windows;

pub(crate) use offsets::{Offsets, OffsetsBuilder};
pub(crate) use shard::{TableFacts, key_prefix};
pub(crate) use windows::each_window;
