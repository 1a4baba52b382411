//! Byte ranges that were requested ahead of the samples that need them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use feedline_core::{ErrorKind, Pool, Result};

use super::callback::Reply;
use super::spill::{ChunkBytes, ChunkMemory, Reservation};

/// A range of a shard, or a whole remote file, whose bytes have arrived or are on their way.
pub(crate) struct Chunk {
    shard: usize,
    range: Range<u64>,
    outcome: Arc<OnceLock<Result<ChunkBytes>>>,
    /// Memory for a range of a local file, which is read by the first thread that needs it.
    local: Option<(Arc<Pool>, Reservation)>,
}

/// The fetching side of a remote chunk. It wakes the chunk's readers even if its task is dropped or panics.
pub(crate) struct Promise(Arc<OnceLock<Result<ChunkBytes>>>);

impl Promise {
    pub fn fulfil(&self, outcome: Result<ChunkBytes>) {
        self.0.get_or_init(|| outcome);
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.0
            .get_or_init(|| Err(ErrorKind::Internal.error("a fetch ended with no result. Please report it")));
    }
}

impl Chunk {
    pub fn remote(shard: usize, range: Range<u64>) -> (Self, Promise) {
        let chunk = Self { shard, range, outcome: Arc::default(), local: None };
        let promise = Promise(chunk.outcome.clone());
        (chunk, promise)
    }

    pub fn local(shard: usize, range: Range<u64>, pool: Arc<Pool>, reservation: Reservation) -> Self {
        Self { shard, range, outcome: Arc::default(), local: Some((pool, reservation)) }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.outcome.get().is_some()
    }

    /// Waits until the fetch has succeeded or failed. A local chunk is filled by `read`, which gets its offset.
    pub(super) fn wait(&self, read: impl FnOnce(u64, &mut [u8]) -> Result<()>) {
        let Some((pool, _)) = &self.local else {
            self.outcome.wait();
            return;
        };
        self.outcome.get_or_init(|| {
            let mut bytes = pool.lend((self.range.end - self.range.start) as usize)?;
            read(self.range.start, &mut bytes)?;
            Ok(ChunkBytes::Memory(ChunkMemory::Own { bytes, _reservation: None }))
        });
    }

    /// Loads `range` into the processor's cache, ahead of several small reads from it.
    #[inline]
    pub(super) fn touch(&self, range: Range<u64>) {
        if let (Some(Ok(bytes)), Some(start)) =
            (self.outcome.get(), range.start.checked_sub(self.range.start))
        {
            bytes.touch(start as usize..(range.end - self.range.start) as usize);
        }
    }

    /// The bytes of `range`, after [`Self::wait`]. Spilled bytes are read into `scratch`.
    pub(super) fn read<'a>(&'a self, range: Range<u64>, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let bytes = self.outcome.wait().as_ref().map_err(Clone::clone)?;
        bytes.read((range.start - self.range.start) as usize, (range.end - range.start) as usize, scratch)
    }
}

/// Everything that was prefetched for a group of samples.
#[derive(Default)]
pub(crate) struct Fetched {
    /// Sorted by shard and offset. Local shards mostly have none, since the page cache holds their bytes.
    pub chunks: Vec<Chunk>,
    /// The requested item, for a sample of a sequence.
    pub item: Option<Reply>,
    /// Read-ahead of local files stops when this is dropped.
    pub in_use: Arc<()>,
}

impl Fetched {
    /// The chunk that holds all of `range` of shard number `shard`.
    pub(super) fn chunk(&self, shard: usize, range: &Range<u64>) -> Option<&Chunk> {
        let after =
            self.chunks.partition_point(|chunk| (chunk.shard, chunk.range.start) <= (shard, range.start));
        self.chunks[..after].last().filter(|chunk| chunk.shard == shard && chunk.range.end >= range.end)
    }

    pub fn has_arrived(&self) -> bool {
        self.chunks.iter().all(|chunk| matches!(chunk.outcome.get(), Some(Ok(_))))
    }
}
