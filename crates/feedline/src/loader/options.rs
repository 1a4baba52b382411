//! A loader's arguments.

use std::sync::Arc;

use feedline_core::{ErrorKind, Result};
use feedline_order::LastBatch;
use serde::Deserialize;

use crate::buckets::Buckets;
use crate::engine::collate::BatchTransform;
use crate::fields::image::ImageCacheOptions;
use crate::ranks::{self, RankReport};

/// Batches larger than this are surely a slip, and would exhaust memory before failing.
pub(super) const LARGEST_BATCH: u64 = 1 << 24;
const MOST_THREADS: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BatchSize {
    PerRank(u64),
    /// The rows of all ranks together. With this, a job resumes on any number of ranks that divides it.
    Global(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnError {
    #[default]
    Raise,
    /// Put a substitute in a bad sample's place. A fault of the store is never skipped.
    Skip,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LoaderOptions {
    pub batch_size: BatchSize,
    pub shuffle: bool,
    pub seed: u64,
    /// By default from the launcher's variables.
    pub rank: Option<u64>,
    pub world_size: Option<u64>,
    /// By default this rank's share of the machine's cores.
    pub threads: Option<u64>,
    pub last_batch: LastBatch,
    pub on_error: OnError,
    /// Samples that this rank may skip in an epoch. By default 1% of its share, and at least 10.
    pub max_skipped: Option<u64>,
    /// Neighbouring samples that are shuffled as one block; 1 is a full shuffle.
    pub block_size: Option<u64>,
    /// Memory for prefetched bytes, those in flight included; more go to disk. The default is 2 GiB.
    /// A format that decompresses many rows at once keeps those that are open, and up to a quarter as much again.
    pub memory_limit: Option<u64>,
    /// The number of batches to decode ahead. The default is 2, or as many as keep the threads busy, but no more than
    /// `memory_limit` holds of their stored bytes. With one or two threads, it is 1 for batches of 32 MiB or more.
    pub prefetch: Option<u64>,
    /// Keep decoded, shrunk pictures for later epochs. It changes the pixels.
    pub image_cache: Option<ImageCacheOptions>,
    /// Make each batch of samples that are alike. Making the loader then measures every sample, or finds that in the cache.
    pub buckets: Option<Buckets>,
    /// Record a timeline, for [`crate::Loader::trace`].
    pub trace: bool,
    /// Applied in turn to each batch, on the decode threads.
    #[serde(skip)]
    pub batch_transforms: Vec<Arc<dyn BatchTransform>>,
    /// The ranks that frameworks report.
    #[doc(hidden)]
    #[serde(skip)]
    pub rank_reports: Vec<RankReport>,
}

impl LoaderOptions {
    /// The defaults: no shuffle, a short last batch, and an error for a bad sample.
    pub fn new(batch_size: BatchSize) -> Self {
        Self {
            batch_size,
            shuffle: false,
            seed: 0,
            rank: None,
            world_size: None,
            threads: None,
            last_batch: LastBatch::Short,
            on_error: OnError::Raise,
            max_skipped: None,
            block_size: None,
            memory_limit: None,
            prefetch: None,
            image_cache: None,
            buckets: None,
            trace: false,
            batch_transforms: Vec::new(),
            rank_reports: Vec::new(),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let batch = match self.batch_size {
            BatchSize::PerRank(size) => ("batch_size", Some(size), LARGEST_BATCH),
            BatchSize::Global(size) => ("global_batch_size", Some(size), LARGEST_BATCH),
        };
        let bounds = [
            batch,
            ("world_size", self.world_size, LARGEST_BATCH),
            ("threads", self.threads, MOST_THREADS),
            ("prefetch", self.prefetch, 1 << 16),
            ("block_size", self.block_size, 1 << 62),
        ];
        for (name, value, most) in bounds {
            if let Some(value) = value.filter(|value| !(1..=most).contains(value)) {
                return Err(
                    ErrorKind::Argument.error(format!("{name} must be between 1 and {most}, not {value}"))
                );
            }
        }
        Ok(())
    }

    pub(super) fn memory_limit(&self) -> u64 {
        self.memory_limit.unwrap_or(2 << 30)
    }

    pub(super) fn thread_count(&self) -> usize {
        self.threads.map_or_else(ranks::share_of_cores, |threads| threads as usize)
    }
}
