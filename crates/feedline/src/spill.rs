//! Holding fetched bytes: in memory up to a limit, and past it in a file.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use feedline_core::{Buffer, Error, ErrorKind, Result, lock};
use feedline_store::{cache_folder, scratch_file_in};

use crate::reader::room;

/// Bounds on the bytes that may be on their way at once. More than the upper one makes no store faster.
const LEAST_TRANSIT: u64 = 2 << 20;
const MOST_TRANSIT: u64 = 96 << 20;

pub(crate) struct Holder {
    /// Bytes that may be on their way at once.
    pub transit: u64,
    /// What the memory limit leaves for bytes that have arrived.
    room: u64,
    reserved: AtomicU64,
    folder: PathBuf,
    /// It has no name, so the system removes it however the process ends.
    file: OnceLock<Result<File>>,
    extents: Mutex<Extents>,
}

/// Places in the file, each a power of two long. What a place leaves unused is never written.
#[derive(Default)]
struct Extents {
    end: u64,
    free: HashMap<u64, Vec<u64>>,
}

/// A share of the memory limit, given back when this is dropped.
pub(crate) struct Reservation {
    holder: Arc<Holder>,
    len: u64,
}

/// A place in the file, given back when this is dropped.
pub(crate) struct Spilled {
    holder: Arc<Holder>,
    offset: u64,
    size: u64,
}

pub(crate) enum Held {
    Memory { bytes: Buffer, _reservation: Option<Reservation> },
    File(Arc<Spilled>),
}

impl Holder {
    pub fn new(limit: u64) -> Arc<Self> {
        let transit = (limit / 4).clamp(LEAST_TRANSIT, MOST_TRANSIT);
        // A byte on its way to the file can be in memory twice: as it was received, and in the buffer that is written.
        let room = limit.saturating_sub(2 * transit);
        let (reserved, file, extents) = Default::default();
        Arc::new(Self { transit, room, reserved, folder: cache_folder(), file, extents })
    }

    /// `None` if the limit has no room for `len` more bytes.
    pub fn reserve(self: &Arc<Self>, len: u64) -> Option<Reservation> {
        let add = |reserved: u64| Some(reserved + len).filter(|&total| total <= self.room);
        let added = self.reserved.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        added.ok().map(|_| Reservation { holder: self.clone(), len })
    }

    pub fn spill(self: &Arc<Self>, len: u64) -> Arc<Spilled> {
        let (mut extents, size) = (lock(&self.extents), len.next_power_of_two());
        let offset = extents.free.get_mut(&size).and_then(Vec::pop).unwrap_or_else(|| {
            extents.end += size;
            extents.end - size
        });
        Arc::new(Spilled { holder: self.clone(), offset, size })
    }

    fn with_file(&self, work: impl FnOnce(&File) -> std::io::Result<()>) -> Result<()> {
        let failed =
            |error| Error::io(format!("{} (for blocks past memory_limit)", self.folder.display()), &error);
        let file = self.file.get_or_init(|| scratch_file_in(&self.folder).map_err(failed));
        work(file.as_ref().map_err(Clone::clone)?).map_err(failed)
    }
}

impl Spilled {
    /// Writes on a thread that may block, so that a slow disk holds up no other request.
    ///
    /// That thread keeps this place taken until it has finished, even if the fetch is cancelled meanwhile.
    pub async fn write(self: &Arc<Self>, start: u64, bytes: Buffer) -> Result<()> {
        let place = self.clone();
        let write = move || place.holder.with_file(|file| file.write_all_at(&bytes, place.offset + start));
        tokio::task::spawn_blocking(write)
            .await
            .map_err(|error| ErrorKind::Internal.error(error.to_string()))?
    }
}

impl Held {
    /// Brings `range` into the processor's cache, where its lines can come together and not one after another.
    pub fn touch(&self, range: Range<usize>) {
        if let Self::Memory { bytes, .. } = self {
            std::hint::black_box(
                bytes.get(range).unwrap_or_default().iter().step_by(64).fold(0, |all, byte| all | byte),
            );
        }
    }

    pub fn read<'a>(&'a self, start: usize, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        match self {
            Self::Memory { bytes, .. } => Ok(&bytes[start..][..len]),
            Self::File(place) => {
                let bytes = room(scratch, len)?;
                place.holder.with_file(|file| file.read_exact_at(bytes, place.offset + start as u64))?;
                Ok(bytes)
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.holder.reserved.fetch_sub(self.len, Ordering::Relaxed);
    }
}

impl Drop for Spilled {
    fn drop(&mut self) {
        lock(&self.holder.extents).free.entry(self.size).or_default().push(self.offset);
    }
}
