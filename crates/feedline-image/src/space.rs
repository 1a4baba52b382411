//! Working memory for pixels.

use memmap2::MmapMut;

/// From this size on, memory comes straight from the system, and so goes straight back. Through
/// `malloc` it would linger in the arenas of threads that have ended, and grow from epoch to epoch.
const MAP_FROM: usize = 128 << 10;
/// More than this is given back when a picture needs less than an eighth of it.
const KEPT_BYTES: usize = 64 << 20;

/// Bytes that are reused from picture to picture.
#[derive(Default)]
pub(crate) struct Space {
    /// Words, so that the bytes can hold `f32` too.
    small: Vec<u32>,
    large: Option<MmapMut>,
}

impl Space {
    /// `len` bytes, with arbitrary leftovers in them.
    pub fn take(&mut self, len: usize) -> &mut [u8] {
        if self
            .large
            .as_ref()
            .is_some_and(|map| map.len() < len || (map.len() > KEPT_BYTES && len < map.len() / 8))
        {
            self.large = None;
        }
        if self.large.is_none() && len >= MAP_FROM {
            // Pages that are never touched cost nothing, so rounding up only spares later mappings.
            self.large = MmapMut::map_anon(len.next_power_of_two()).ok();
        }
        match &mut self.large {
            Some(map) => &mut map[..len],
            None => &mut bytemuck::cast_slice_mut(grown(&mut self.small, len.div_ceil(4)))[..len],
        }
    }

    /// What [`Self::take`] gave last, and perhaps more.
    pub fn bytes(&self) -> &[u8] {
        self.large.as_deref().unwrap_or(bytemuck::cast_slice(&self.small))
    }
}

/// The first `len` items of `buffer`, with whatever they held before.
pub(crate) fn grown<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
    &mut buffer[..len]
}
