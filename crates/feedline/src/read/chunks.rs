//! Byte ranges that were requested ahead of the samples that need them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use feedline_core::{ErrorKind, Pool, Result};

use super::spill::{ChunkBytes, ChunkMemory, Reservation};

/// A range of a shard, or a whole remote file, whose bytes have arrived or are on their way.
pub(crate) struct Chunk {
    pub(super) shard: usize,
    pub(super) range: Range<u64>,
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

    pub(super) fn has_arrived(&self) -> bool {
        matches!(self.outcome.get(), Some(Ok(_)))
    }

    /// Whether the fetch was given up because its pass ended. A unit's chunk may be shared with another pass.
    pub(super) fn was_cancelled(&self) -> bool {
        matches!(self.outcome.get(), Some(Err(error)) if error.kind() == ErrorKind::Closed)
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
