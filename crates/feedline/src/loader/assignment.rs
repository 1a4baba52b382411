//! Works out a rank's part in the job.

use feedline_core::{ErrorKind, Result, spelt};
use feedline_order::Blocks;

use super::options::{BatchSize, LoaderOptions};
use super::shuffle::Layout;
use super::unit_blocks::check_unit_sizes;
use crate::buckets::Grouping;
use crate::dataset::Dataset;
use crate::ranks::{self, RankReport, Ranks};

#[derive(Clone)]
pub(super) struct Assignment {
    pub ranks: Ranks,
    pub global_batch: u64,
    /// The number of batches in an epoch.
    pub steps: u64,
    /// How each dataset of a mix is cut into blocks.
    pub blocks: Vec<Blocks>,
    /// For each, whether those follow its units.
    pub by_unit: Vec<bool>,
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
        let steps = quotas.iter().map(|&quota| options.last_batch.steps(quota, global_batch)).sum();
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
            .map(|(part, layout)| layout.blocks(part, samples, global_batch, options));
        Ok(Ok(Self { ranks, global_batch, steps, blocks: blocks.collect(), by_unit }))
    }
}
