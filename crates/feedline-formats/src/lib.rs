//! Recognises sources and opens them as shards, which say where each sample's members lie.
//!
//! A [`Format`] opens a file as a [`Shard`], and the engine reads that through its [`Container`]. Each built-in
//! format has a file or a folder here and a line in `catalogue.rs`.

mod annotated;
#[cfg(feature = "arrow")]
mod arrow;
pub mod cache;
mod catalogue;
mod cifar;
mod classes;
#[cfg(feature = "arrow")]
mod columnar;
mod container;
pub mod content;
mod context;
mod digest;
pub mod encoding;
mod files;
mod folder;
mod format;
mod idx;
mod image;
pub mod in_memory;
mod joined;
mod lines;
mod list;
mod mds;
mod mindrecord;
pub mod names;
mod options;
#[doc(hidden)]
pub mod packing;
#[cfg(feature = "arrow")]
mod parquet;
#[cfg(feature = "probes")]
pub mod probes;
pub mod read;
mod record;
mod rowwise;
mod selector;
mod sequence;
mod shard;
mod shard_set;
mod source;
mod splits;
mod table;
pub mod tar;
mod text;
mod tfrecord;
#[doc(hidden)]
pub mod tokens;
mod values;
mod zip;

pub use container::{Container, Unit};
pub use context::Context;
pub use format::Format;
pub use joined::JoinedRows;
pub use list::find_label_heading;
pub use names::{LABEL, SIDECAR_SUFFIX, SOUND_ENDINGS, VIDEO_ENDINGS};
pub use options::OpenOptions;
pub use record::{Member, Record};
pub use selector::{ReadAs, Selector};
pub use sequence::Sequence;
pub use shard::{Name, Shard, ShardInfo, Units};
pub use shard_set::ShardSet;
pub use source::{Opened, Recognised, Reuse, Source, open_all, recognise};
pub use values::{Memory, Values};
