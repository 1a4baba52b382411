//! Works out a rank's part in the job.

use feedline_core::{ErrorKind, Result, spelt};
use feedline_order::{Blocks, LastBatch, Leg};

use super::options::{BatchSize, LoaderOptions};
use super::shuffle::Layout;
use super::unit_blocks::check_unit_sizes;
use crate::buckets::Grouping;
use crate::dataset::Dataset;
use crate::ranks::{self, RankReport, Ranks};

#[derive(Clone)]
pub(super) struct Assignment {
    pub ranks: Ranks,
    /// The rows of all ranks in a step, or with a budget the most of them.
    pub global_batch: u64,
    /// That number for each bucket.
    pub batches: Vec<u64>,
    /// The number of batches in an epoch.
    pub steps: u64,
    /// How each dataset of a mix is cut into blocks.
    pub blocks: Vec<Blocks>,
    /// For each, whether those follow its units.
    pub by_unit: Vec<bool>,
    /// What the job did before its global batch or its mix was changed.
    pub legs: Vec<Leg>,
}

impl Assignment {
    /// The inner error means that the rank is not known yet, and that a later report may settle it.
    pub fn new(
        data: &Dataset,
        grouping: &Grouping,
        options: &LoaderOptions,
        layouts: &[Layout],
        reports: &[RankReport],
    ) -> Result<Result<Self>> {
        let ranks = match ranks::resolve(options.rank, options.world_size, reports)? {
            Ok(ranks) => ranks,
            Err(unknown) => return Ok(Err(unknown)),
        };
        let (samples, world_size) = (data.len(), ranks.world_size);
        let global_batch = match options.batch_size {
            BatchSize::PerRank(size) => size.saturating_mul(world_size),
            BatchSize::Global(size) if size.is_multiple_of(world_size) => size,
            BatchSize::Global(size) => {
                return Err(ErrorKind::Argument.error(format!(
                    "{}{size} cannot be shared equally between {world_size} ranks. Use a multiple of {world_size}",
                    spelt("a global batch of ", "global_batch_size=")
                )));
            }
        };
        let quotas = grouping.quotas(data);
        let batches = match &grouping.budget {
            Some((_, rows)) => {
                rows.iter().map(|&rows| rows.saturating_mul(world_size).min(global_batch)).collect()
            }
            None => vec![global_batch; quotas.len()],
        };
        let steps = count_steps(&quotas, &batches, options.last_batch);
        if steps == 0 {
            let (drop, others) = spelt(
                ("`LastBatch::Drop`", "`Short` or `Pad`"),
                ("last_batch=\"drop\"", "\"short\" or \"pad\""),
            );
            let (most, place) = (
                quotas.iter().max().unwrap_or(&0),
                if quotas.len() > 1 { " in the largest bucket" } else { "" },
            );
            return Err(ErrorKind::Argument.error(format!(
                "{drop} leaves nothing: there are {most} samples{place}, and the global batch is {global_batch}. \
                 Use a smaller batch, or {others}"
            )));
        }
        data.parts.iter().try_for_each(|part| check_unit_sizes(part, options.memory_limit()))?;
        let by_unit = layouts.iter().map(|layout| matches!(layout, Layout::Units(_))).collect();
        let blocks = data
            .parts
            .iter()
            .zip(layouts)
            .zip(grouping.by_part(&batches))
            .map(|((part, layout), batch)| layout.blocks(part, samples, batch, options))
            .collect();
        Ok(Ok(Self { ranks, global_batch, batches, steps, blocks, by_unit, legs: Vec::new() }))
    }
}

/// The steps of an epoch whose buckets have these `quotas` and global `batches`.
pub(super) fn count_steps(quotas: &[u64], batches: &[u64], last_batch: LastBatch) -> u64 {
    quotas.iter().zip(batches).map(|(&quota, &batch)| last_batch.steps(quota, batch)).sum()
}
