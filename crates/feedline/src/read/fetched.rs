//! Everything that was prefetched for a group of samples.

use std::ops::Range;
use std::sync::Arc;

use feedline_formats::Shard;

use super::callback::Reply;
use super::chunks::Chunk;
use super::units::{UnitSlot, key_of};

#[derive(Default)]
pub(crate) struct Fetched {
    /// Sorted by shard and offset. Local shards mostly have none, since the page cache holds their bytes.
    pub chunks: Vec<Chunk>,
    units: Vec<Arc<UnitSlot>>,
    /// The requested item, for a sample of a sequence.
    pub item: Option<Reply>,
    /// Read-ahead of local files stops when this is dropped.
    pub in_use: Arc<()>,
}

impl Fetched {
    pub fn of_units(mut units: Vec<Arc<UnitSlot>>) -> Self {
        units.sort_unstable_by_key(|slot| slot.key);
        Self { units, ..Self::default() }
    }

    pub fn of_item(item: Reply) -> Self {
        Self { item: Some(item), ..Self::default() }
    }

    /// The chunk that holds all of `range` of shard number `shard`.
    pub(super) fn chunk(&self, shard: usize, range: &Range<u64>) -> Option<&Chunk> {
        let after =
            self.chunks.partition_point(|chunk| (chunk.shard, chunk.range.start) <= (shard, range.start));
        self.chunks[..after].last().filter(|chunk| chunk.shard == shard && chunk.range.end >= range.end)
    }

    #[inline]
    pub(super) fn unit(&self, shard: &Shard, range: &Range<u64>) -> Option<&Arc<UnitSlot>> {
        self.units.binary_search_by_key(&key_of(shard, range), |slot| slot.key).ok().map(|at| &self.units[at])
    }

    pub fn has_arrived(&self) -> bool {
        self.chunks.iter().all(Chunk::has_arrived)
    }
}
