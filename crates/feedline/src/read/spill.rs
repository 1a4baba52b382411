//! Keeps fetched bytes in memory up to a limit, and spills the rest to a file.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use feedline_core::{Buffer, Error, ErrorKind, Result, lock, memory};
use feedline_store::{cache_folder, scratch_file_in};

use super::slabs::{SlabRange, Slabs};

/// Bounds on the bytes that may be on their way at once. More than the upper one makes no store faster.
const LEAST_IN_FLIGHT: u64 = 2 << 20;
const MOST_IN_FLIGHT: u64 = 96 << 20;
/// A limit with room for fewer slabs than this uses none, since their gaps count against it.
const FEWEST_SLABS: u64 = 8;
/// `malloc` serves a smaller chunk as well as a slab does.
const SMALLEST_IN_SLAB: u64 = 32 << 10;

/// Slabs that count against a memory limit.
pub(crate) type ChunkSlabs = Slabs<Reservation>;

/// Divides a loader's `memory_limit` between bytes that are on their way and bytes that have arrived.
pub(crate) struct MemoryBudget {
    /// Bytes that may be on their way at once.
    pub in_flight: u64,
    /// What the memory limit leaves for bytes that have arrived.
    room: u64,
    reserved: AtomicU64,
    folder: PathBuf,
    /// The spill file. It has no name, so the system removes it however the process ends.
    file: OnceLock<Result<File>>,
    allocator: Mutex<Allocator>,
}

/// Hands out extents of the spill file, each a power of two long. The unused end of an extent is never written.
#[derive(Default)]
struct Allocator {
    end: u64,
    /// The offsets of extents that were given back, by their size.
    free: HashMap<u64, Vec<u64>>,
}

/// A share of the memory limit, given back when this is dropped.
pub(crate) struct Reservation {
    budget: Arc<MemoryBudget>,
    len: u64,
}

/// An extent of the spill file, given back when this is dropped.
pub(crate) struct SpillExtent {
    budget: Arc<MemoryBudget>,
    offset: u64,
    size: u64,
}

/// Where the bytes of a chunk are kept.
pub(crate) enum ChunkBytes {
    Memory(ChunkMemory),
    File(Arc<SpillExtent>),
}

pub(crate) enum ChunkMemory {
    Own { bytes: Buffer, _reservation: Option<Reservation> },
    Slab(SlabRange<Reservation>),
}

impl ChunkMemory {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Own { bytes, .. } => bytes,
            Self::Slab(bytes) => bytes,
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Own { bytes, .. } => bytes,
            Self::Slab(bytes) => bytes,
        }
    }
}

impl MemoryBudget {
    pub fn new(limit: u64) -> Arc<Self> {
        let in_flight = (limit / 4).clamp(LEAST_IN_FLIGHT, MOST_IN_FLIGHT);
        // A byte on its way to the file can be in memory twice: as it was received, and in the buffer that is written.
        let room = limit.saturating_sub(2 * in_flight);
        let (reserved, file, allocator) = Default::default();
        Arc::new(Self { in_flight, room, reserved, folder: cache_folder(), file, allocator })
    }

    /// `None` if the limit has no room for `len` more bytes.
    pub fn reserve(self: &Arc<Self>, len: u64) -> Option<Reservation> {
        let add = |reserved: u64| Some(reserved + len).filter(|&total| total <= self.room);
        let added = self.reserved.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        added.ok().map(|_| Reservation { budget: self.clone(), len })
    }

    /// Memory for a chunk of `len` bytes, or `None` if the limit has no room. It may hold an earlier chunk's bytes.
    pub fn allocate(self: &Arc<Self>, slabs: &ChunkSlabs, len: u64) -> Result<Option<ChunkMemory>> {
        if (SMALLEST_IN_SLAB..=slabs.size / 4).contains(&len) && self.room >= FEWEST_SLABS * slabs.size {
            let in_new_slab = || Some(slabs.add(self.reserve(slabs.size)?, len as usize));
            if let Some(range) = slabs.find(len as usize).map(Ok).or_else(in_new_slab) {
                return Ok(Some(ChunkMemory::Slab(range?)));
            }
        }
        let after_shrinking = || {
            slabs.shrink();
            self.reserve(len)
        };
        let Some(reservation) = self.reserve(len).or_else(after_shrinking) else { return Ok(None) };
        Ok(Some(ChunkMemory::Own { bytes: Buffer::new(len as usize)?, _reservation: Some(reservation) }))
    }

    /// Sets aside `len` bytes of the spill file.
    pub fn spill(self: &Arc<Self>, len: u64) -> Arc<SpillExtent> {
        let (mut allocator, size) = (lock(&self.allocator), len.next_power_of_two());
        let offset = allocator.free.get_mut(&size).and_then(Vec::pop).unwrap_or_else(|| {
            allocator.end += size;
            allocator.end - size
        });
        Arc::new(SpillExtent { budget: self.clone(), offset, size })
    }

    fn with_file(&self, work: impl FnOnce(&File) -> std::io::Result<()>) -> Result<()> {
        let failed =
            |error| Error::io(format!("{} (for blocks past memory_limit)", self.folder.display()), &error);
        let file = self.file.get_or_init(|| scratch_file_in(&self.folder).map_err(failed));
        work(file.as_ref().map_err(Clone::clone)?).map_err(failed)
    }
}

impl SpillExtent {
    /// Writes on a thread that may block, so that a slow disk holds up no other request.
    ///
    /// That thread keeps this extent taken until it has finished, even if the fetch is cancelled meanwhile.
    pub async fn write(self: &Arc<Self>, start: u64, bytes: Buffer) -> Result<()> {
        let extent = self.clone();
        let write = move || extent.budget.with_file(|file| file.write_all_at(&bytes, extent.offset + start));
        tokio::task::spawn_blocking(write)
            .await
            .map_err(|error| ErrorKind::Internal.error(error.to_string()))?
    }
}

impl ChunkBytes {
    /// Reads a byte of each cache line in `range`, so that the processor loads those lines in parallel.
    pub fn touch(&self, range: Range<usize>) {
        if let Self::Memory(memory) = self {
            std::hint::black_box(
                memory
                    .bytes()
                    .get(range)
                    .unwrap_or_default()
                    .iter()
                    .step_by(64)
                    .fold(0, |all, byte| all | byte),
            );
        }
    }

    pub fn read<'a>(&'a self, start: usize, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        match self {
            Self::Memory(memory) => Ok(&memory.bytes()[start..][..len]),
            Self::File(extent) => {
                let bytes = room_in(scratch, len)?;
                extent.budget.with_file(|file| file.read_exact_at(bytes, extent.offset + start as u64))?;
                Ok(bytes)
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.reserved.fetch_sub(self.len, Ordering::Relaxed);
    }
}

impl Drop for SpillExtent {
    fn drop(&mut self) {
        lock(&self.budget.allocator).free.entry(self.size).or_default().push(self.offset);
    }
}

/// The first `len` bytes of a reused buffer, for stored bytes to be read into.
pub(super) fn room_in(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    memory::first_bytes(buffer, len)
        .map_err(|_| ErrorKind::Storage.error(format!("a member of {len} bytes does not fit in memory")))
}
