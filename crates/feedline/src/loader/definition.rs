//! The loader type.

use std::sync::{Arc, Mutex};

use feedline_core::metrics::Stats;
use feedline_core::{Cancel, ErrorKind, PerProcess, Result, lock};
use feedline_order::{Position, State};

use super::assignment::Assignment;
use super::options::{BatchSize, LARGEST_BATCH, LoaderOptions};
use super::pass::Pass;
use super::shared::{Progress, Shared};
use super::shuffle::Layout;
use crate::batch::Skipped;
use crate::buckets::Grouping;
use crate::dataset::Dataset;
use crate::engine::job::Stride;
use crate::fields::image::check_cacheable;
use crate::ranks::{self, RankReport};

/// Gives one rank its batches, epoch after epoch, and knows its position among them. Clones share that position.
#[derive(Clone)]
pub struct Loader(Arc<Shared>);

impl Loader {
    /// Checks the options and finds the rank. No sample is read until a pass asks for its first batch.
    pub fn new(data: Dataset, options: LoaderOptions) -> Result<Self> {
        Self::cancellable(data, options, &Cancel::default())
    }

    /// As [`Self::new`], but another thread may interrupt the sorting into buckets.
    #[doc(hidden)]
    pub fn cancellable(data: Dataset, mut options: LoaderOptions, cancel: &Cancel) -> Result<Self> {
        options.check()?;
        if data.is_empty() {
            return Err(ErrorKind::Argument
                .error("the dataset is empty. Give its split or selection at least one sample"));
        }
        if let Some(cache) = &options.image_cache {
            check_cacheable(data.parts.iter().flat_map(|part| &part.fields.codecs), cache)?;
        }
        let reports = ranks::with_launchers(options.rank, options.world_size, &options.rank_reports)?;
        let identity = data.identity();
        let (data, grouping) = Grouping::of(data, options.buckets.as_ref(), cancel)?;
        if let Some(&most) = grouping.budget.as_ref().and_then(|(_, rows)| rows.iter().max()) {
            options.batch_size = BatchSize::PerRank(most.min(LARGEST_BATCH));
        }
        let layouts: Vec<_> =
            data.parts.iter().map(|part| Layout::of(part, &options, cancel)).collect::<Result<_>>()?;
        let assignment = Assignment::new(&data, &grouping, &options, &layouts, &reports)?;
        if !ranks::may_be_reported_later() {
            assignment.as_ref().map_err(Clone::clone)?;
        }
        let (cursor, loaded, skipped, skipped_draws) = Default::default();
        let progress = Mutex::new(Progress { reports, assignment, cursor, loaded, skipped, skipped_draws });
        let (threads, local) = (options.thread_count(), PerProcess::new());
        Ok(Self(Arc::new(Shared { data, grouping, identity, options, layouts, threads, progress, local })))
    }

    /// Takes in the rank that a framework reports, since a loader is often made before the job's processes meet.
    #[doc(hidden)]
    pub fn observe(&self, report: RankReport) -> Result<()> {
        let mut progress = lock(&self.0.progress);
        if progress.reports.iter().any(|known| known.source == report.source) {
            return Ok(());
        }
        let reports = [&progress.reports[..], &[report]].concat();
        let mut assignment =
            Assignment::new(&self.0.data, &self.0.grouping, &self.0.options, &self.0.layouts, &reports)?;
        if let (Ok(assignment), Some(saved)) = (&mut assignment, &progress.loaded) {
            self.0.adopt_blocks(saved, assignment)?;
        }
        (progress.reports, progress.assignment) = (reports, assignment);
        Ok(())
    }

    /// The dataset that batches refer to, which buckets have cut into parts.
    #[doc(hidden)]
    pub fn dataset(&self) -> &Dataset {
        &self.0.data
    }

    /// The number of batches in an epoch, which is the same on every rank.
    pub fn steps(&self) -> Result<u64> {
        Ok(self.0.assignment()?.steps)
    }

    /// This process's rank, and the world size.
    pub fn ranks(&self) -> Result<(u64, u64)> {
        self.0.assignment().map(|Assignment { ranks, .. }| (ranks.rank, ranks.world_size))
    }

    pub fn global_batch_size(&self) -> Result<u64> {
        Ok(self.0.assignment()?.global_batch)
    }

    /// The batches from the loader's position to the end of that epoch. Nothing happens until the first is asked for.
    ///
    /// The epoch advances when its last batch is handed out. After an abandoned pass, the next begins where that one did.
    pub fn pass(&self) -> Pass {
        self.strided_pass(Stride::EVERY_STEP)
    }

    /// A pass over the steps that `stride` picks. Unless that is all of them, the loader's position does not follow.
    #[doc(hidden)]
    pub fn strided_pass(&self, stride: Stride) -> Pass {
        Pass::new(self.0.clone(), stride)
    }

    /// The epoch that the next pass belongs to.
    pub fn epoch(&self) -> u64 {
        lock(&self.0.progress).cursor.start().epoch
    }

    /// Moves to the start of `epoch`. If that is the current epoch, a loaded position within it is kept.
    pub fn set_epoch(&self, epoch: u64) {
        lock(&self.0.progress).cursor.set_epoch(epoch);
    }

    /// The position as a small JSON object, the same on every rank.
    ///
    /// It counts the batches handed out in this epoch, unless `step` gives that count.
    pub fn state(&self, step: Option<u64>) -> Result<String> {
        self.0.save_state(step)
    }

    /// Goes on from a saved [`Self::state`]. A state for other data, another seed or global batch size is refused.
    pub fn load_state(&self, json: &str) -> Result<()> {
        self.0.load_state(json, true)
    }

    /// As [`Self::load_state`], but the state may have another global batch size or other mix weights.
    ///
    /// The samples that it has yet to give come first, and are the last steps of its epoch.
    pub fn adapt_state(&self, json: &str) -> Result<()> {
        self.0.load_state(json, false)
    }

    /// The state that a new pass would begin from, if a state was ever loaded.
    #[doc(hidden)]
    pub fn loaded_state(&self) -> Option<String> {
        let progress = lock(&self.0.progress);
        let Position { epoch, step } = progress.cursor.start();
        serde_json::to_string(&State { epoch, step, ..progress.loaded.clone()? }).ok()
    }

    /// Each bad sample that this rank has skipped, once.
    pub fn skipped(&self) -> Vec<Skipped> {
        lock(&self.0.progress).skipped.clone()
    }

    /// The totals of all passes in this process, with the bottleneck and advice on it.
    pub fn stats(&self) -> Stats {
        let (local, threads) = (self.0.local(), self.0.threads);
        let mut stats = local.resources.counters.stats(threads, threads < ranks::share_of_cores());
        stats.image_cache_hits = local.image_cache.as_ref().map_or(0, |cache| cache.hits());
        stats
    }

    /// The timeline so far, as JSON that Perfetto opens, if the options asked for one.
    pub fn trace(&self) -> Option<String> {
        self.0.local().resources.counters.trace.to_json()
    }
}
