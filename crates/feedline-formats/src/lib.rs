//! Recognises sources and opens them as shards, which say where each sample's members lie.

mod classes;
mod container;
pub mod content;
mod digest;
pub mod encoding;
pub mod in_memory;
pub mod names;
#[cfg(feature = "probes")]
pub mod probes;
mod record;
mod selector;
mod sequence;
mod shard;
mod shard_set;
mod source;
pub mod tar;
mod values;
mod window;

pub use container::{Container, Unit};
pub use names::LABEL;
pub use record::{Member, Record};
pub use selector::{ReadAs, Selector};
pub use sequence::Sequence;
pub use shard::{Name, Shard, ShardInfo};
pub use shard_set::{OpenOptions, ShardSet};
pub use source::{Recognised, Source, open_all, recognise, unfinished_pack};
pub use tar::SIDECAR_SUFFIX;
pub use values::{Memory, Values};
pub use window::Window;
