//! Chooses the block length and the window from the size and layout of the data.

use crate::interleave::taken;

/// Data smaller than this is cheap to keep in memory, so it gets a full shuffle.
const SMALL_DATA_BYTES: u64 = 256 << 20;
/// The target size of a block: large enough that a request's time is mostly transfer rather than latency.
const BLOCK_BYTES: u64 = 1 << 20;
/// The number of blocks open at once across all ranks. With 256, the chance that a class which fills a tenth
/// of sorted data has no open block is 2 in 10^12.
const OPEN_BLOCKS: u64 = 256;
/// Every lane passes through at least this many blocks.
const BLOCKS_PER_LANE: u64 = 4;
/// Sorted data up to this size may have all its blocks open at once. It is the default memory limit.
const ALL_OPEN_BYTES: u64 = 2 << 30;
/// The fewest blocks that a class of sorted data is cut into, since a block yields its samples nearly in order.
const BLOCKS_PER_CLASS: u64 = 4;

/// How much data a source holds.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub samples: u64,
    pub bytes: u64,
}

impl Extent {
    pub fn is_small(self) -> bool {
        self.bytes < SMALL_DATA_BYTES
    }

    /// The mean size of a sample, and at least 1.
    pub fn sample_bytes(self) -> u64 {
        (self.bytes / self.samples.max(1)).max(1)
    }

    /// The number of neighbouring samples that make up a request of efficient size.
    pub fn samples_per_request(self) -> u64 {
        BLOCK_BYTES.div_ceil(self.sample_bytes())
    }
}

/// The layout of a source that is stored class by class.
#[derive(Clone, Copy, Debug)]
pub struct Sorted {
    /// A lower bound on the number of classes.
    pub classes: u64,
    /// The mean number of successive samples that share a class.
    pub run: u64,
}

impl Sorted {
    /// Up to this many classes, the usual shuffle keeps enough blocks of each class open.
    pub const FEW_CLASSES: u64 = 8;
}

/// How one source is shuffled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// The number of samples in a block. 1 gives a full shuffle.
    pub len: u64,
    /// The number of blocks that each lane has open at once.
    pub window: u64,
}

impl Blocks {
    pub const FULL_SHUFFLE: Self = Self { len: 1, window: 1 };

    /// The shuffle for a source that supplies `quota` of an epoch's `total` samples. `forced` sets the block
    /// length.
    pub fn choose(extent: Extent, quota: u64, total: u64, global_batch: u64, forced: Option<u64>) -> Self {
        let lane = quota / global_batch;
        let len = forced.unwrap_or_else(|| match extent.is_small() {
            true => 1,
            false => extent.samples_per_request().min(lane / BLOCKS_PER_LANE).max(1),
        });
        let open = taken(OPEN_BLOCKS, quota, total);
        // A wider window than the lane has blocks would only cut the requests smaller.
        let window = if len == 1 { 1 } else { open.div_ceil(global_batch).min(lane.div_ceil(len)).max(1) };
        Self { len, window }
    }

    /// The shuffle for sorted data, where a model would forget each class that has no open block.
    ///
    /// If the data is not too large, every block is open for the whole epoch. Otherwise it is fully shuffled.
    pub fn for_sorted(sorted: Sorted, extent: Extent, quota: u64, total: u64, global_batch: u64) -> Self {
        let usual = Self::choose(extent, quota, total, global_batch, None);
        if sorted.classes <= Sorted::FEW_CLASSES {
            return usual;
        }
        let len = usual.len.min(sorted.run / BLOCKS_PER_CLASS);
        if len <= 1 || extent.sample_bytes().saturating_mul(quota) > ALL_OPEN_BYTES {
            return Self::FULL_SHUFFLE;
        }
        Self { len, window: (quota / global_batch).div_ceil(len) }
    }
}
