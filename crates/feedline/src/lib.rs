//! Feeds training jobs from tar shards, zips, folders and label lists, on disk or in a bucket, in one exact order.
//!
//! ```no_run
//! use feedline::{BatchSize, Dataset, Field, Loader, LoaderOptions, OpenOptions, Transform};
//!
//! let fields = vec![Field::image("jpg;png", [Transform::random_resized_crop(224)]), Field::int("cls")];
//! let data = Dataset::open(&["s3://bucket/train-{0000..1023}.tar"], fields, &OpenOptions::default())?;
//! let mut options = LoaderOptions::new(BatchSize::PerRank(64));
//! options.shuffle = true;
//! for batch in Loader::new(data, options)?.pass() {
//!     let batch = batch?;
//!     let labels = batch.columns[1].values::<i64>();
//! }
//! # Ok::<(), feedline::Error>(())
//! ```
//!
//! Items that are hidden from these pages serve the bindings, and may change in any release.

mod assembly;
mod batch;
mod classes;
mod content;
mod dataset;
mod fetch;
mod field;
mod images;
mod index;
mod loader;
mod names;
#[cfg(feature = "probes")]
#[doc(hidden)]
pub mod probes;
mod ranks;
mod reader;
mod reads;
mod record;
mod sample;
mod shard;
mod shards;
mod source;
mod spill;
mod supply;
#[doc(hidden)]
pub mod tools;
mod views;
mod window;
mod writer;

pub use batch::{Batch, Skipped};
pub use dataset::{Dataset, Held, SplitBy};
#[doc(hidden)]
pub use feedline_checkpoint as checkpoint;
pub use feedline_core::metrics::{Bottleneck, Stats};
#[doc(hidden)]
pub use feedline_core::printable;
pub use feedline_core::{Array, Cancel, Column, DType, Error, ErrorKind, Json, Ragged, RawSample, Result};
pub use feedline_image::{
    Interpolation, Layout, Mode, Padding, PaddingMode, Pipeline, ResizeTo, Sample, Transform,
};
#[doc(hidden)]
pub use feedline_image::{Shrink, Toning};
pub use feedline_order::LastBatch;
pub use feedline_store::{CacheOptions, Credentials, CredentialsProvider, StorageOptions};
pub use field::{ArrayOptions, Field};
pub use images::ImageCacheOptions;
pub use loader::{BatchSize, Loader, LoaderOptions, OnError, Pass};
#[doc(hidden)]
pub use loader::{Poll, Turns};
#[doc(hidden)]
pub use ranks::{Claim, find_rank, share_of_cores};
pub use shard::ShardInfo;
pub use shards::OpenOptions;
pub use source::{Memory, Sequence, Values};
pub use writer::{Owner, ShardWriter, WriterOptions};
