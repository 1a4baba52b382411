//! The consumer thread's work during a pass: taking batches, and counting them as handed out.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use feedline_core::{Cancel, ErrorKind, Result, lock, spelt};
use feedline_order::{PassId, Position};

use super::assignment::Assignment;
use super::clock::{Activity, Clock};
use super::shared::{Progress, Shared};
use super::shuffle::ShuffleWarnings;
use crate::batch::Batch;
use crate::engine::collate::Assembly;
use crate::engine::decode::{Decoder, substitute};
use crate::engine::job::{Job, Stride};
use crate::read::Request;

/// A pass that has started.
pub(super) struct Run {
    pub job: Arc<Job>,
    pub id: PassId,
    clock: Mutex<Clock>,
    warnings: Mutex<ShuffleWarnings>,
    skipped: AtomicU64,
    max_skipped: u64,
}

impl Run {
    pub fn new(
        loader: &Shared,
        assignment: &Assignment,
        id: PassId,
        start: Position,
        stride: Stride,
    ) -> Result<Self> {
        let Shared { data, options, layouts, .. } = loader;
        let mut warnings = ShuffleWarnings::new(
            data,
            options,
            layouts,
            (loader.grouping.by_part(&assignment.batches).collect(), assignment.ranks.world_size),
            &assignment.blocks,
        );
        let unused = |(quota, &batch)| if options.last_batch.steps(quota, batch) == 0 { quota } else { 0 };
        if let unused @ 1.. =
            loader.grouping.quotas(data).into_iter().zip(&assignment.batches).map(unused).sum::<u64>()
        {
            warnings.first.push(format!(
                "{unused} samples are in buckets with less than one batch, so they are dropped in every epoch. \
                 Use fewer buckets, or keep the last batches"
            ));
        }
        Ok(Self {
            job: Arc::new(loader.job(assignment, loader.schedule_from(assignment, start), start, stride)?),
            id,
            clock: Mutex::new(Clock::start(start.step)),
            warnings: Mutex::new(warnings),
            skipped: 0.into(),
            max_skipped: options
                .max_skipped
                .unwrap_or((data.len() / assignment.ranks.world_size / 100).max(10)),
        })
    }

    /// Notes what the consumer thread does from now on.
    pub fn switch_to(&self, activity: Activity) {
        lock(&self.clock).switch(activity, &self.job.resources.counters);
    }

    /// Waits up to `timeout` for the next batch. Unless it `serves` them, a request for an item ends the wait.
    pub fn take_batch(&self, timeout: Duration, serves: bool) -> Result<Option<Batch>> {
        // A sequence's items are all got first, so that they are decoded while the consumer works on this batch.
        let (job, requests) =
            (&self.job, if serves { self.job.queue.take_requests() } else { Default::default() });
        if !requests.is_empty() {
            self.switch_to(Activity::Functions);
        }
        let served = requests.into_iter().try_for_each(Request::serve);
        self.switch_to(Activity::Waiting);
        let batch = served.and_then(|()| job.queue.pop(timeout));
        self.switch_to(Activity::Handover);
        Ok(batch?.map(|batch| self.with_warnings(batch)))
    }

    /// The next batch, if it is ready and has not failed.
    pub fn take_good_batch(&self) -> Option<Batch> {
        let batch = self.job.queue.has_good_batch().then(|| self.job.queue.pop(Duration::ZERO))?;
        Some(self.with_warnings(batch.ok()??))
    }

    fn with_warnings(&self, mut batch: Batch) -> Batch {
        let is_last = batch.step + 1 == self.job.order.steps();
        lock(&self.warnings).add_to(&mut batch, is_last, &self.job.data, &self.job.blocks);
        batch
    }

    /// Treats `row` of `batch` as bad, and decodes its substitute as a batch of one.
    pub fn substitute(&self, batch: &mut Batch, row: usize, problem: &str, cancel: &Cancel) -> Result<Batch> {
        let (job, mut decoder) = (&self.job, Decoder::new(&self.job.read, cancel));
        let error = ErrorKind::Data.at(job.data.describe(batch, row), problem);
        let assembly = Assembly::new(job.data.fields(), 1, job.resources.pool.clone());
        assembly
            .fill(0, None, |slot| substitute(job, &mut decoder, batch.step, batch.origins[row], error, slot));
        job.read.files.check_unchanged()?;
        let mut single = assembly.collate(job.data.fields(), batch.epoch, batch.step)?;
        single.part_origins.clone_from(&job.origins);
        batch.origins[row] = single.origins[0];
        batch.skipped.append(&mut single.skipped);
        Ok(single)
    }

    /// Counts `batch` as handed out, unless its skipped samples go over the budget.
    pub fn commit(&self, batch: &Batch, progress: &mut Progress) -> Result<()> {
        for (draw, skipped) in &batch.skipped {
            if progress.skipped_draws.insert((draw.source, draw.sample)) {
                progress.skipped.push(skipped.clone());
            }
        }
        let skipped = batch.skipped.len() as u64;
        let total = self.skipped.fetch_add(skipped, Ordering::Relaxed) + skipped;
        if let Some((_, last)) = batch.skipped.last().filter(|_| total > self.max_skipped) {
            return Err(ErrorKind::Data.error(format!(
                "{}. That makes {total} bad samples in this epoch, over the budget of {}. \
                 See {}, and mend the data or raise max_skipped",
                last.error,
                self.max_skipped,
                spelt("`Loader::skipped`", "loader.skipped")
            )));
        }
        self.job.resources.counters.add(|stats| {
            stats.batches += 1;
            stats.samples += batch.rows() as u64;
            stats.skipped += skipped;
        });
        self.switch_to(Activity::Consuming);
        if self.job.stride.step == 1 {
            progress.cursor.advance(self.id, self.job.order.steps());
        }
        Ok(())
    }
}
