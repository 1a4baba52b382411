//! What a loader's clones and passes share.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use feedline_core::metrics::Counters;
use feedline_core::{Cancel, ErrorKind, PerProcess, Pool, Result, lock, memory};
use feedline_order::{Cursor, Position, Schedule, State};
use feedline_store::OpenFiles;

use super::assignment::Assignment;
use super::options::{BatchSize, LoaderOptions, OnError};
use super::shuffle::Layout;
use crate::batch::Skipped;
use crate::buckets::Grouping;
use crate::dataset::Dataset;
use crate::engine::job::{Job, Resources, Stride};
use crate::engine::preload::Preload;
use crate::engine::queue::{Depth, EARLY_ROWS, Queue};
use crate::fields::image::{ImageCache, with_cache, with_entry_points};
use crate::ranks::RankReport;
use crate::read::{MemoryBudget, ReadContext, UnitCache};

/// The bytes to prefetch for each decode thread, and at least in all, to cover the store's latency.
const PREFETCH_PER_THREAD: u64 = 8 << 20;
const LEAST_PREFETCH: u64 = 32 << 20;
/// With one or two threads, a second decoded batch of this size would be most of the loader's memory.
const FEW_THREADS_DECODED_BYTES: usize = 32 << 20;
/// Bounds the bookkeeping when samples are tiny.
const MOST_ROWS_AHEAD: u64 = 8192;
/// About what a row takes while its batch is planned and assembled, apart from its values.
const ROW_BYTES: usize = 384;

pub(super) struct Shared {
    pub data: Dataset,
    pub grouping: Grouping,
    /// That of the dataset as it was given.
    pub identity: String,
    pub options: LoaderOptions,
    /// One for each dataset of a mix.
    pub layouts: Vec<Layout>,
    pub threads: usize,
    pub progress: Mutex<Progress>,
    pub local: PerProcess<Local>,
}

/// The part of a loader that changes.
pub(super) struct Progress {
    pub reports: Vec<RankReport>,
    /// An error while the rank is not known yet.
    pub assignment: Result<Assignment>,
    pub cursor: Cursor,
    /// The state that was loaded, if any. Its blocks override those that the loader would choose.
    pub loaded: Option<State>,
    pub skipped: Vec<Skipped>,
    /// The dataset and the sample of each entry in `skipped`.
    pub skipped_draws: HashSet<(usize, u64)>,
}

/// What each process makes for itself, since none of it may cross a fork.
pub(super) struct Local {
    pub resources: Arc<Resources>,
    pub image_cache: Option<Arc<ImageCache>>,
    /// The loader's dataset, with image fields that use that cache, or else learn entry points.
    data: Dataset,
}

impl Shared {
    pub fn assignment(&self) -> Result<Assignment> {
        lock(&self.progress).assignment.clone()
    }

    pub fn local(&self) -> &Local {
        self.local.get_or(|| {
            let (BatchSize::PerRank(rows) | BatchSize::Global(rows)) = self.options.batch_size;
            let dense = self.data.fields().codecs.iter().filter(|codec| codec.is_dense());
            let buffers: usize =
                dense.map(|codec| if codec.is_unstacked() { rows as usize } else { 1 }).sum();
            let resources = Arc::new(Resources {
                // A training loop holds one batch while it asks for the next.
                pool: Pool::new((self.prefetch(rows) + 2) * buffers),
                budget: MemoryBudget::new(self.options.memory_limit()),
                units: UnitCache::new(self.options.memory_limit() / 4),
                spares: Arc::default(),
                counters: Arc::new(Counters::new(self.options.trace)),
                resident: Mutex::default(),
            });
            let (image_cache, mut parts) =
                (self.options.image_cache.as_ref().map(ImageCache::new), self.data.parts.to_vec());
            let mut room = self.options.memory_limit() / 4;
            for part in &mut parts {
                let (samples, bytes) = (part.len(), part.extent().bytes);
                match &image_cache {
                    Some(cache) => with_cache(&mut part.fields.codecs, samples, cache),
                    // A sequence's items have no known size.
                    None if part.shards.has_callback() => {}
                    None => with_entry_points(&mut part.fields.codecs, samples, bytes, &mut room),
                }
            }
            Local { resources, image_cache, data: Dataset { parts: parts.into() } }
        })
    }

    /// Describes a pass from `start` to the engine.
    pub fn job(
        &self,
        assignment: &Assignment,
        order: Schedule,
        start: Position,
        stride: Stride,
    ) -> Result<Job> {
        let (Assignment { ranks, global_batch, blocks, by_unit, .. }, options) = (assignment, &self.options);
        let (rows, threads) = (global_batch / ranks.world_size, self.threads.div_ceil(stride.step as usize));
        let (queue, Local { resources, data, .. }) = (Queue::new(self.depth(rows, threads)?), self.local());
        let (files, units) = (Arc::new(OpenFiles::with_deferred_checks()), resources.units.clone());
        let steps_left = assignment.steps.saturating_sub(start.step) / stride.step;
        let preloads = data.parts.iter().zip(blocks).map(|(part, blocks)| {
            let draws = u128::from(part.quota) * u128::from(steps_left * rows) / u128::from(data.len());
            (options.shuffle && blocks.len == 1)
                .then(|| Preload::of(part, draws as u64, &resources.budget))?
        });
        Ok(Job {
            data: data.clone(),
            order,
            origins: self.grouping.origins.clone(),
            by_unit: by_unit.clone(),
            blocks: blocks.clone(),
            preloads: preloads.collect(),
            shuffle: options.shuffle,
            start,
            stride,
            rank: ranks.rank,
            world_size: ranks.world_size,
            rows,
            threads,
            skips_bad_samples: options.on_error == OnError::Skip,
            batch_transforms: options.batch_transforms.clone(),
            queue,
            resources: resources.clone(),
            early_pool: Pool::new(EARLY_ROWS),
            read: ReadContext { files, units, spares: resources.spares.clone(), ..ReadContext::new()? },
            cancel: Cancel::default(),
        })
    }

    /// The number of batches to decode ahead, for a rank's batch of `rows`.
    fn prefetch(&self, rows: u64) -> usize {
        let enough_for_threads = (8 * self.threads as u64).div_ceil(rows).max(2);
        let fitting = self.options.memory_limit() / self.data.sample_bytes().saturating_mul(rows);
        self.options.prefetch.unwrap_or(enough_for_threads.min(fitting).max(1)) as usize
    }

    fn depth(&self, rows: u64, threads: usize) -> Result<Depth> {
        // A sequence's items have no known size, and getting them early would only hold up the consumer.
        let has_callback = self.data.parts.iter().any(|part| part.shards.has_callback());
        let bytes_ahead =
            if has_callback { 0 } else { (threads as u64 * PREFETCH_PER_THREAD).max(LEAST_PREFETCH) };
        let rows_ahead = (bytes_ahead / self.data.sample_bytes()).min(MOST_ROWS_AHEAD);
        let decoded = self.prefetch(rows);
        let bookkeeping = (rows * (decoded as u64 + 1)).min(self.data.len() + rows) as usize * ROW_BYTES;
        memory::check(bookkeeping).map_err(|_| {
            let problem = format!(
                "there is no memory for {decoded} batches of {rows} rows. Lower batch_size or prefetch"
            );
            ErrorKind::Argument.error(problem)
        })?;
        let has_few_threads = self.options.prefetch.is_none() && threads <= 2;
        let decoded_bytes = if has_few_threads { FEW_THREADS_DECODED_BYTES } else { usize::MAX };
        Ok(Depth { decoded, decoded_bytes, planned: decoded + rows_ahead.div_ceil(rows) as usize })
    }
}
