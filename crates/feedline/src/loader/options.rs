//! A loader's arguments.

use feedline_core::{ErrorKind, Result};
use feedline_order::LastBatch;
use serde::Deserialize;

use crate::images::ImageCacheOptions;
use crate::ranks::{self, Claim};

/// Batches larger than this are surely a slip, and would exhaust memory before failing.
const LARGEST_BATCH: u64 = 1 << 24;
const MOST_THREADS: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BatchSize {
    PerRank(u64),
    /// Over all ranks. With this a job resumes on any number of them that divides it.
    Global(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnError {
    #[default]
    Raise,
    /// Put a stand-in in a bad sample's place. A fault of the store is never skipped.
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
    /// Memory for bytes that are fetched ahead, those on their way included; more go to disk. The default is 2 GiB.
    pub memory_limit: Option<u64>,
    /// Batches to decode ahead. By default 2, or more if that many would not occupy the threads, or with one or
    /// two threads only one of 32 MiB or more, and no more than `memory_limit` holds of their stored bytes.
    pub prefetch: Option<u64>,
    /// Keep decoded, shrunk pictures for later epochs. It changes the pixels.
    pub image_cache: Option<ImageCacheOptions>,
    /// Record a timeline, for [`crate::Loader::trace`].
    pub trace: bool,
    /// What frameworks say of the rank.
    #[doc(hidden)]
    #[serde(skip)]
    pub claims: Vec<Claim>,
}

impl LoaderOptions {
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
            trace: false,
            claims: Vec::new(),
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
