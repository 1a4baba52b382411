//! Writes samples into numbered tar shards.

mod encode;
mod pattern;
mod shard_writer;

pub use self::encode::Owner;
pub(crate) use self::encode::{encode, encode_note};
pub(crate) use self::pattern::Pattern;
pub use self::shard_writer::{ShardWriter, WriterOptions};
