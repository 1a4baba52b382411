//! Chooses how each dataset is shuffled, from how its samples are stored.
//!
//! The choice uses only the index, and never where the data lies, so every rank and every copy makes the same one.

use feedline_order::{Blocks, Sorted};

use super::options::LoaderOptions;
use super::sortedness::{Survey, Watch};
use crate::dataset::Part;

/// A request for less than this costs its latency rather than its bytes.
const SMALL_REQUEST: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// Each sample is a file of its own or lies in memory, so reading neighbours together gains nothing.
    Separate,
    /// Archives in which neighbours tend to share a class.
    Sorted(Sorted),
    /// Archives whose index has no labels, and shows no sign of sorting.
    Unlabelled,
    /// Other archives, and any data for which the layout changes nothing.
    Mixed,
}

impl Layout {
    pub fn of(part: &Part, options: &LoaderOptions) -> Self {
        if !options.shuffle || options.block_size.is_some() || part.extent().is_small() {
            Self::Mixed
        } else if part.shards.list.iter().all(|shard| shard.data().is_none()) {
            Self::Separate
        } else {
            let Survey { sorted, has_labels } = Survey::of(part);
            sorted.map_or(if has_labels { Self::Mixed } else { Self::Unlabelled }, Self::Sorted)
        }
    }

    /// The blocks of `part`, in an epoch of `total` samples.
    pub fn blocks(self, part: &Part, total: u64, global_batch: u64, options: &LoaderOptions) -> Blocks {
        let extent = part.extent();
        match self {
            // In order, a block is only what is fetched at a time.
            _ if !options.shuffle => {
                Blocks { len: options.block_size.unwrap_or(2 * extent.samples_per_request()), window: 1 }
            }
            Self::Separate => Blocks::FULL_SHUFFLE,
            Self::Sorted(sorted) => Blocks::for_sorted(sorted, extent, part.quota, total, global_batch),
            Self::Mixed | Self::Unlabelled => {
                Blocks::choose(extent, part.quota, total, global_batch, options.block_size)
            }
        }
    }

    /// What it costs, if anything, to read `part` in the `used` blocks. Only a loaded state makes them differ from ours.
    pub fn warning(self, part: &Part, ours: Blocks, used: Blocks) -> Option<String> {
        let (place, extent) = (&part.shards.list[0].location, part.extent());
        let is_sorted = || match self {
            Self::Separate => Survey::of(part).sorted.is_some(),
            _ => matches!(self, Self::Sorted(_)),
        };
        if used != ours && used.len > 1 && is_sorted() {
            return Some(format!(
                "{place}: the samples are sorted by class, and the loaded state keeps its blocks of {}, which mix such \
                 data poorly and can cost accuracy. At the end of an epoch, go on with a new loader and set_epoch \
                 instead of this state, or shuffle the data once with `feedline pack`",
                used.len
            ));
        }
        let request = used.len.saturating_mul(extent.sample_bytes());
        let is_remote =
            || part.shards.list.iter().any(|shard| shard.data().is_some_and(|data| !data.is_local()));
        (matches!(self, Self::Sorted(_)) && request < SMALL_REQUEST && is_remote()).then(|| {
            format!(
                "{place}: the samples are sorted by class, so mixing them takes a request for every {} KiB, which is \
                 slow. Shuffle the data once with `feedline pack`, and train on its shards",
                request.div_ceil(1 << 10)
            )
        })
    }
}

/// What to say if the batches that `watch` saw show `part` to be sorted, though its index did not.
pub(super) fn late_warning(watch: &Watch, part: &Part, blocks: Blocks) -> Option<String> {
    watch.sorted_classes(blocks.len).filter(|&classes| classes > Sorted::FEW_CLASSES).map(|_| {
        format!(
            "{}: the samples are sorted by a label that the index does not hold, and blocks of {} mix such data \
             poorly, which can cost accuracy. Pass block_size=1, or shuffle the data once with `feedline pack`",
            part.shards.list[0].location, blocks.len
        )
    })
}
