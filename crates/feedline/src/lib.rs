//! Feeds training jobs from WebDataset tar shards on disk or S3, in one exact order.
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
mod buffer;
mod dataset;
mod fetch;
mod field;
mod index;
mod loader;
mod ranks;
mod sample;
mod shards;
mod spill;
mod writer;

pub use batch::{Array, Batch, Column, DType, RawSample, Skipped};
pub use dataset::{Dataset, SplitBy};
pub use feedline_image::{Interpolation, Layout, Mode, Pipeline, ResizeTo, Transform};
pub use feedline_order::LastBatch;
use feedline_store::lock;
pub use feedline_store::{Cancel, Error, ErrorKind, Result, StorageOptions};
pub use field::Field;
#[doc(hidden)]
pub use loader::Poll;
pub use loader::{BatchSize, Loader, LoaderOptions, OnError, Pass, Stats};
#[doc(hidden)]
pub use ranks::Claim;
pub use shards::{OpenOptions, ShardInfo, write_indexes};
pub use writer::{ShardWriter, WriterOptions};
