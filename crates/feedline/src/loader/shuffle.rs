//! Chooses how each dataset is shuffled, from how its samples are stored.
//!
//! The choice uses only the index, and never where the data lies, so every rank and every copy makes the same one.

use feedline_core::{Cancel, Result, spelt};
use feedline_order::{Blocks, Sorted};

use super::options::LoaderOptions;
use super::sortedness::{Survey, Watch};
use super::unit_blocks::{self, has_units, sharing_warning, unit_blocks};
use crate::batch::Batch;
use crate::dataset::{Dataset, Part};

/// A request for less than this costs its latency rather than its bytes.
const SMALL_REQUEST: u64 = 64 << 10;
/// A small table with fewer blocks than this is fully shuffled, since every rank can afford to read all of it.
const FEW_BLOCKS: u64 = 8;
/// A table of at least so many rows, of at most so many bytes each, would spend half its time in a read for each row.
const MANY_ROWS: u64 = 1 << 18;
const SHORT_ROW: u64 = 1 << 10;
const SHORT_ROWS_BLOCK: u64 = 256;

/// How a dataset's samples are arranged in storage.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// Each sample is a file of its own or lies in memory, so reading neighbours together gains nothing.
    Separate,
    /// Archives in which neighbours tend to share a class.
    Sorted(Sorted),
    /// Archives whose index has no labels, and shows no sign of sorting.
    Unlabelled,
    /// Tables whose rows are read a unit at a time, and the mean number of samples in their blocks.
    Units(u64),
    /// Other tables that are small, but have too many short rows to read each by itself.
    ShortRows,
    /// Other archives, and any data for which the layout changes nothing.
    Mixed,
}

impl Layout {
    pub fn of(part: &Part, options: &LoaderOptions, cancel: &Cancel) -> Result<Self> {
        let blocks = (options.shuffle && has_units(part))
            .then(|| unit_blocks(part, Blocks::FULL_SHUFFLE).bounds.len() as u64 - 1);
        let is_tiny = part.extent().is_small() && blocks < Some(FEW_BLOCKS);
        Ok(if let Some(blocks) = blocks.filter(|_| options.block_size.map_or(!is_tiny, |len| len > 1)) {
            Self::Units(part.len() / blocks)
        } else if !options.shuffle || options.block_size.is_some() {
            Self::Mixed
        } else if part.extent().is_small() {
            let is_table = part.shards.list.iter().all(|shard| shard.container.is_table());
            let has_short_rows = part.len() >= MANY_ROWS && part.extent().sample_bytes() <= SHORT_ROW;
            if is_table && has_short_rows && blocks.is_none() { Self::ShortRows } else { Self::Mixed }
        } else if part.shards.list.iter().all(|shard| shard.container.volume(0).is_none()) {
            Self::Separate
        } else {
            let Survey { sorted, has_labels } = Survey::of(part, cancel)?;
            sorted.map_or(if has_labels { Self::Mixed } else { Self::Unlabelled }, Self::Sorted)
        })
    }

    /// The blocks of `part`, in an epoch of `total` samples.
    pub fn blocks(self, part: &Part, total: u64, global_batch: u64, options: &LoaderOptions) -> Blocks {
        let extent = part.extent();
        match self {
            // Without a shuffle, the block length only sets how much is fetched at a time.
            _ if !options.shuffle => {
                Blocks { len: options.block_size.unwrap_or(2 * extent.samples_per_request()), window: 1 }
            }
            Self::Units(_) => unit_blocks::choose(part, total, options.block_size),
            Self::ShortRows => {
                Blocks::choose(extent, part.quota, total, global_batch, Some(SHORT_ROWS_BLOCK))
            }
            Self::Separate => Blocks::FULL_SHUFFLE,
            Self::Sorted(sorted) => Blocks::for_sorted(sorted, extent, part.quota, total, global_batch),
            Self::Mixed | Self::Unlabelled => {
                Blocks::choose(extent, part.quota, total, global_batch, options.block_size)
            }
        }
    }

    /// A warning if the `used` blocks mix `part` poorly or slowly. Only a loaded state makes them differ from the `chosen` ones.
    fn warning(self, part: &Part, chosen: Blocks, used: Blocks) -> Option<String> {
        let (place, extent) = (&part.shards.list[0].location, part.extent());
        let is_sorted = || match self {
            Self::Separate => {
                Survey::of(part, &Cancel::default()).is_ok_and(|survey| survey.sorted.is_some())
            }
            _ => matches!(self, Self::Sorted(_)),
        };
        if used != chosen && used.len > 1 && is_sorted() {
            return Some(format!(
                "{place}: the samples are sorted by class, and the loaded state keeps its blocks of {}, which mix such \
                 data poorly and can cost accuracy. At the end of an epoch, go on with a new loader and set_epoch \
                 instead of this state, or shuffle the data once with `feedline pack`",
                used.len
            ));
        }
        let request = used.len.saturating_mul(extent.sample_bytes());
        let is_remote = || {
            part.shards.list.iter().any(|shard| shard.container.object().is_some_and(|data| !data.is_local()))
        };
        (matches!(self, Self::Sorted(_)) && request < SMALL_REQUEST && is_remote()).then(|| {
            format!(
                "{place}: the samples are sorted by class, so mixing them takes a request for every {} KiB, which is \
                 slow. Shuffle the data once with `feedline pack`, and train on its shards",
                request.div_ceil(1 << 10)
            )
        })
    }
}

/// The warnings about the shuffle that one pass adds to its batches.
pub(super) struct ShuffleWarnings {
    /// Warnings that are known from the index, and go with the first batch.
    pub first: Vec<String>,
    /// One for each dataset that may yet turn out to be sorted.
    /// With each goes the length of its blocks.
    watches: Vec<(Watch, u64)>,
}

impl ShuffleWarnings {
    pub fn new(
        data: &Dataset,
        options: &LoaderOptions,
        layouts: &[Layout],
        (global_batches, world_size): (Vec<u64>, u64),
        used: &[Blocks],
    ) -> Self {
        let first = data.parts.iter().zip(layouts).zip(used).zip(global_batches).filter_map(
            |(((part, layout), &used), global_batch)| match layout {
                Layout::Units(_) => sharing_warning(part, used, world_size),
                _ => layout.warning(part, layout.blocks(part, data.len(), global_batch, options), used),
            },
        );
        let watches = layouts.iter().zip(used).enumerate().filter_map(|(at, (layout, used))| match *layout {
            Layout::Unlabelled | Layout::ShortRows if used.len > 1 => Some((Watch::new(at), used.len)),
            Layout::Units(len) => Some((Watch::new(at), len.max(used.len))),
            _ => None,
        });
        Self { first: first.collect(), watches: watches.collect() }
    }

    /// Looks at `batch`, and gives it the warnings that are due. `is_last` says that the epoch ends with it.
    pub fn add_to(&mut self, batch: &mut Batch, is_last: bool, data: &Dataset, used: &[Blocks]) {
        batch.warnings.append(&mut self.first);
        self.watches.retain_mut(|(watch, block)| {
            let (has_ended, part) = (watch.add(batch) || is_last, &data.parts[watch.source]);
            // A few open blocks mix even a few classes poorly.
            let (is_table, open) = (part.shards.are_all_in_units, used[watch.source].window);
            let few = if is_table { Sorted::FEW_CLASSES * open / 256 } else { Sorted::FEW_CLASSES };
            if has_ended && watch.sorted_classes(*block).is_some_and(|classes| classes > few) {
                let remedy = if is_table { "Shuffle".into() } else { format!("{}, or shuffle", spelt("Set `block_size` to 1", "Pass block_size=1")) };
                batch.warnings.push(format!(
                    "{}: the samples are sorted by a label that the index does not hold, and blocks of {block} mix such \
                     data poorly, which can cost accuracy. {remedy} the data once with `feedline pack`",
                    part.shards.list[0].location
                ));
            }
            !has_ended
        });
    }
}
