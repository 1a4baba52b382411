//! Keeps the entry points that decoding finds in a dataset's JPEGs, which make later epochs faster.

use std::sync::{Mutex, MutexGuard};

use feedline_image::EntryPoints;

/// Below this mean size of a sample, entry points save little time and their slots would take much of the memory.
const SMALLEST_SAMPLE: u64 = 16 << 10;

/// The entry points of one image field of one dataset, by sample.
#[derive(Debug)]
pub(super) struct EntryPointTable(Box<[Mutex<EntryPoints>]>);

impl EntryPointTable {
    /// A table for `samples` with `bytes` in all, if it pays and will fit in `room`, from which it is then taken.
    ///
    /// A table for only a part of a large dataset would cost all the room, and save next to nothing.
    pub fn new(samples: u64, bytes: u64, room: &mut u64) -> Option<Self> {
        if bytes / SMALLEST_SAMPLE < samples {
            return None;
        }
        *room = room
            .checked_sub(EntryPoints::memory_for(bytes) + samples * size_of::<Mutex<EntryPoints>>() as u64)?;
        Some(Self((0..samples).map(|_| Mutex::default()).collect()))
    }

    /// The points of `sample`, unless another thread is decoding it too.
    pub fn get(&self, sample: u64) -> Option<MutexGuard<'_, EntryPoints>> {
        self.0[sample as usize].try_lock().ok()
    }
}
