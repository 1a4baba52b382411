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
//! To add a format or a field of your own, see [`formats`] and [`fields`].
//!
//! Items that are hidden from these pages serve the bindings, and may change in any release.

mod batch;
mod buckets;
mod corpus;
mod dataset;
mod description;
mod engine;
pub mod fields;
pub mod formats;
mod loader;
mod metadata;
mod ranks;
mod read;
#[doc(hidden)]
pub mod tools;
mod writer;

pub use batch::{Batch, Skipped};
pub use buckets::{AspectBuckets, Buckets, LengthBuckets};
#[doc(hidden)]
pub use corpus::CorpusWriter;
pub use corpus::{PackingOptions, TokenizeOptions};
pub use dataset::{Dataset, InMemory, InMemory as Held, JoinOptions, Missing, SplitBy};
#[doc(hidden)]
pub use description::Live;
pub use engine::collate::{BatchTransform, PadToLongest};
#[doc(hidden)]
pub use engine::collate::{Mixing, MixingChoice};
#[doc(hidden)]
pub use engine::job::Stride;
#[doc(hidden)]
pub use feedline_audio::pyav::HELPERS as PYAV;
pub use feedline_audio::{AudioPipeline, AudioTransform, Mel};
#[doc(hidden)]
pub use feedline_checkpoint as checkpoint;
pub use feedline_core::metrics::{Bottleneck, Stats};
#[doc(hidden)]
pub use feedline_core::printable;
pub use feedline_core::{
    Array, Cancel, Column, DType, DecodeError, Error, ErrorKind, Json, NamedArrays, Ragged, RawSample, Result,
};
pub use feedline_formats::content::objects::BoxFormat;
pub use feedline_formats::packing::{PackMode, Packing};
pub use feedline_formats::{Memory, OpenOptions, Sequence, ShardInfo, Values};
pub use feedline_image::{
    AutoAugmentPolicy, Interpolation, Layout, Mode, Padding, PaddingMode, Pipeline, ResizeTo, Sample,
    Transform,
};
#[doc(hidden)]
pub use feedline_image::{Downscale, Normalisation};
pub use feedline_order::LastBatch;
pub use feedline_store::{CacheOptions, Credentials, CredentialsProvider, StorageOptions};
pub use feedline_text::Tokenizer;
pub use fields::array::ArrayOptions;
pub use fields::catalogue::Field;
pub use fields::image::ImageCacheOptions;
pub use fields::objects::ObjectsOptions;
pub use fields::tokens::TokensOptions;
pub use fields::video::{Clip, ClipPlace};
#[doc(hidden)]
pub use loader::Poll;
pub use loader::{BatchSize, Loader, LoaderOptions, OnError, Pass};
pub use metadata::{ColumnOptions, Weights};
#[doc(hidden)]
pub use ranks::{RankReport, find_rank, rank_warning, share_of_cores};
#[doc(hidden)]
pub use read::Request;
pub use writer::{Owner, ShardWriter, WriterOptions};
