//! Cuts the memory for fetched chunks out of large slabs.
//!
//! A mapping for each chunk would cost a page fault for every 4 KiB, which is more than receiving the bytes costs.
//! A slab gets its pages in one go, and they serve chunk after chunk.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use feedline_core::{Buffer, Result, lock};

/// Ranges are rounded up to this, so that no two share a cache line.
const GRAIN: usize = 64;

struct Slab<G> {
    /// The start of `_buffer`, which is reached only through this pointer.
    start: NonNull<u8>,
    /// The length of each free range, by its offset. No two touch.
    free: Mutex<BTreeMap<usize, usize>>,
    _buffer: Buffer,
    _guard: G,
}

// SAFETY: `start` points into the buffer, which the slab owns, and whose memory does not move with it.
unsafe impl<G: Send> Send for Slab<G> {}
// SAFETY: the bytes are reached only through ranges, and `free` gives each byte to one range at a time.
unsafe impl<G: Sync> Sync for Slab<G> {}

/// Slabs of one size, each with a guard of type `G`. A slab is freed once it has left this set and has no ranges.
pub(crate) struct Slabs<G> {
    pub(super) size: u64,
    /// The oldest comes first.
    slabs: Mutex<Vec<Arc<Slab<G>>>>,
}

/// A range of a slab, which may still hold an earlier range's bytes.
pub(crate) struct SlabRange<G> {
    slab: Arc<Slab<G>>,
    offset: usize,
    len: usize,
}

impl<G> Slabs<G> {
    pub fn new(size: u64) -> Self {
        Self { size, slabs: Mutex::default() }
    }

    /// The first free range of `len` bytes. Taking the first leaves the fewest gaps.
    pub(super) fn find(&self, len: usize) -> Option<SlabRange<G>> {
        lock(&self.slabs).iter().find_map(|slab| SlabRange::cut(slab, len))
    }

    /// Adds a slab, and returns its first `len` bytes.
    pub(super) fn add(&self, guard: G, len: usize) -> Result<SlabRange<G>> {
        let mut buffer = Buffer::populated(self.size as usize)?;
        let (start, free) = (NonNull::from(&mut *buffer).cast(), Mutex::new([(0, buffer.len())].into()));
        let slab = Arc::new(Slab { start, free, _buffer: buffer, _guard: guard });
        let range = SlabRange::cut(&slab, len).expect("a slab is larger than its ranges");
        lock(&self.slabs).push(slab);
        Ok(range)
    }

    /// Frees the slabs that have no ranges.
    pub(super) fn shrink(&self) {
        lock(&self.slabs).retain(|slab| Arc::strong_count(slab) > 1);
    }
}

fn rounded(len: usize) -> usize {
    len.max(1).next_multiple_of(GRAIN)
}

impl<G> SlabRange<G> {
    fn cut(slab: &Arc<Slab<G>>, len: usize) -> Option<Self> {
        let (mut free, size) = (lock(&slab.free), rounded(len));
        let (&offset, &room) = free.iter().find(|(_, room)| **room >= size)?;
        free.remove(&offset);
        if room > size {
            free.insert(offset + size, room - size);
        }
        Some(Self { slab: slab.clone(), offset, len })
    }
}

impl<G> Deref for SlabRange<G> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range lies in the slab's buffer, which this keeps alive, and belongs to this range alone.
        unsafe { std::slice::from_raw_parts(self.slab.start.as_ptr().add(self.offset), self.len) }
    }
}

impl<G> DerefMut for SlabRange<G> {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` excludes every other slice of this range.
        unsafe { std::slice::from_raw_parts_mut(self.slab.start.as_ptr().add(self.offset), self.len) }
    }
}

impl<G> Drop for SlabRange<G> {
    /// Frees the range, and joins it with its free neighbours.
    fn drop(&mut self) {
        let (mut free, end) = (lock(&self.slab.free), self.offset + rounded(self.len));
        let end = end + free.remove(&end).unwrap_or(0);
        let before = free.range(..self.offset).next_back().filter(|&(start, len)| start + len == self.offset);
        let start = before.map_or(self.offset, |(&start, _)| start);
        free.insert(start, end - start);
    }
}

#[cfg(test)]
mod tests {
    use feedline_order::Rng;

    use super::*;

    #[test]
    fn ranges_never_overlap_and_freed_ranges_join_up() {
        const SIZE: usize = 64 << 10;
        let (slabs, guard, mut rng) = (Slabs::new(SIZE as u64), Arc::new(()), Rng::new(0));
        let take = |len| slabs.find(len).unwrap_or_else(|| slabs.add(guard.clone(), len).unwrap());
        let (first, mut live) = (take(GRAIN), Vec::new());
        for mark in (0..=u8::MAX).cycle().take(5000) {
            let mut range = take(rng.below(SIZE as u64 / 4) as usize);
            range.fill(mark);
            live.push((range, mark));
            if live.len() > 40 {
                let (range, mark) = live.swap_remove(rng.below(40) as usize);
                assert!(range.iter().all(|&byte| byte == mark));
            }
        }
        // Forty ranges fill five slabs on average.
        assert!(Arc::strong_count(&guard) <= 10);
        live.clear();
        slabs.shrink();
        assert_eq!(Arc::strong_count(&guard), 2);
        assert!(slabs.find(SIZE - GRAIN).is_some());
        drop((first, slabs));
        assert_eq!(Arc::strong_count(&guard), 1);
    }
}
