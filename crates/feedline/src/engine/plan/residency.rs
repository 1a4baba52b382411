//! Estimates whether the page cache holds a local dataset that is read in small ranges.
//!
//! Each such range needs a read-ahead hint, which hides a disk's latency but is wasted on cached data.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use feedline_core::{Cancel, Result};
use feedline_formats::Record;
use feedline_order::Blocks;
use feedline_store::LocalFile;

use crate::dataset::Part;

/// A hint for a larger block costs nothing beside reading it.
const SMALL_BLOCK: u64 = 256 << 10;
/// One range in so many is probed.
const PROBE_EVERY: u64 = 64;
/// After this many probes in a row have found their samples cached, the others are taken to be too.
const ENOUGH_HITS: u32 = 16;

#[derive(Default)]
pub(super) struct Residency {
    ranges: u64,
    hits: Arc<AtomicU32>,
}

impl Residency {
    /// `None` if the blocks are so large that every range should get its hint.
    pub fn of(part: &Part, blocks: &Blocks) -> Option<Self> {
        let block_bytes = blocks.len.saturating_mul(part.extent().sample_bytes());
        (blocks.len == 1 || block_bytes < SMALL_BLOCK).then(Self::default)
    }

    /// Whether the range of `sample`, which is about to be read, should be fetched or hinted at.
    pub fn needs_fetch(&mut self, part: &Part, sample: u64, cancel: &Cancel) -> Result<bool> {
        self.ranges += 1;
        if self.ranges.is_multiple_of(PROBE_EVERY) {
            // A hint for the probed sample would spoil the probe.
            return self.probe(part, sample, cancel).map(|is_probed| !is_probed);
        }
        Ok(self.hits.load(Ordering::Relaxed) < ENOUGH_HITS)
    }

    /// Checks whether `sample` is cached, on another thread since opening a file may be slow. False if it is not local.
    fn probe(&self, part: &Part, sample: u64, cancel: &Cancel) -> Result<bool> {
        let mut record = Record::default();
        let shard = part.locate(sample, &mut record, cancel)?;
        let (container, largest) = (
            &part.shards.list[shard].container,
            part.selected(&record, shard).max_by_key(|member| member.size),
        );
        let place = largest.and_then(|member| match container.volume(member.range()?.start) {
            Some((object, base)) => Some((object.clone(), (member.range()?.end - base).checked_sub(1)?)),
            None => Some((container.file(&record, member)?, 0)),
        });
        let (Some((file, offset)), hits) = (place.filter(|(file, _)| file.is_local()), self.hits.clone())
        else {
            self.hits.store(0, Ordering::Relaxed);
            return Ok(false);
        };
        feedline_store::spawn_blocking(move || match LocalFile::open(&file) {
            Ok(open) if open.is_cached(offset) => _ = hits.fetch_add(1, Ordering::Relaxed),
            _ => hits.store(0, Ordering::Relaxed),
        })?;
        Ok(true)
    }
}
