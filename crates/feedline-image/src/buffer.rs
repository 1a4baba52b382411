//! Allocates working memory for pixels, and reports a lack of it as an error.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use feedline_core::memory;
use memmap2::MmapMut;

use crate::error::ImageError;

/// From this size on, memory comes straight from the system, and so goes straight back. Through
/// `malloc` it would linger in the arenas of threads that have ended, and grow from epoch to epoch.
const MAP_FROM: usize = 128 << 10;
/// A mapping larger than this is released when a picture needs less than an eighth of it.
const KEPT_BYTES: usize = 64 << 20;
/// From this size on, zeros come from fresh pages, and a library's allocation is tried out first.
const HUGE: usize = 16 << 20;

/// Bytes that are reused from picture to picture.
#[derive(Default)]
pub(crate) struct PixelBuffer {
    /// Stored as words, so that the bytes are aligned for `f32`.
    small: Vec<u32>,
    large: Option<MmapMut>,
}

impl PixelBuffer {
    /// Returns `len` bytes, which may hold stale data.
    pub fn take(&mut self, len: usize) -> Result<&mut [u8], ImageError> {
        self.large.take_if(|map| map.len() < len || (map.len() > KEPT_BYTES && len < map.len() / 8));
        if self.large.is_none() && len >= MAP_FROM {
            // Pages that are never touched cost nothing, and rounding up saves mapping again for a larger picture.
            self.large = Some(map(len.next_power_of_two()).or_else(|_| map(len))?);
        }
        if self.large.is_none() {
            grown(&mut self.small, len.div_ceil(4));
        }
        Ok(&mut self.bytes_mut()[..len])
    }

    /// Returns `len` zeros. A huge buffer gets fresh pages, so a file with a false size costs only what it fills.
    pub fn zeros(&mut self, len: usize) -> Result<&mut [u8], ImageError> {
        if len >= HUGE {
            self.large = None;
            return self.take(len);
        }
        let bytes = self.take(len)?;
        bytes.fill(0);
        Ok(bytes)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.large.as_deref_mut().unwrap_or(bytemuck::cast_slice_mut(&mut self.small))
    }

    /// The whole buffer, which starts with the bytes that [`Self::take`] last returned.
    pub fn bytes(&self) -> &[u8] {
        self.large.as_deref().unwrap_or(bytemuck::cast_slice(&self.small))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// A small reused array that starts on a cache line, so that no whole vector of it straddles two.
#[derive(Default)]
pub(crate) struct AlignedBuffer<T> {
    lines: Vec<CacheLine>,
    len: usize,
    item: PhantomData<T>,
}

impl<T: Pod> AlignedBuffer<T> {
    /// Sets the length, and returns the items. They may hold stale data.
    pub fn take(&mut self, len: usize) -> &mut [T] {
        let lines = (len * size_of::<T>()).div_ceil(size_of::<CacheLine>());
        self.lines.resize(lines.max(self.lines.len()), CacheLine::zeroed());
        self.len = len;
        self.items_mut()
    }

    #[inline(always)]
    pub fn items(&self) -> &[T] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }

    #[inline(always)]
    pub fn items_mut(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}

fn map(len: usize) -> Result<MmapMut, ImageError> {
    MmapMut::map_anon(len).map_err(|_| ImageError::NoMemory(len))
}

/// Fails unless a library could allocate `len` bytes now. If its own allocation failed, the process would abort.
pub(crate) fn check_allocation(len: usize) -> Result<(), ImageError> {
    if len < HUGE { Ok(()) } else { memory::check(len).map_err(|_| ImageError::NoMemory(len)) }
}

/// The first `len` items of `buffer`, which grows if it is shorter. They may hold stale data.
pub(crate) fn grown<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
    &mut buffer[..len]
}
