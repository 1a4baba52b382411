//! Sizes, rectangles and borrowed pixels.

use crate::ImageError;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    pub fn area(self) -> usize {
        self.width * self.height
    }

    pub fn whole(self) -> Rect {
        Rect { x: 0, y: 0, size: self }
    }

    pub fn within(self, limit: u64) -> Result<Self, ImageError> {
        match (self.width as u64).checked_mul(self.height as u64) {
            Some(area) if area <= limit => Ok(self),
            _ => Err(ImageError::TooLarge { width: self.width, height: self.height, limit }),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rect {
    pub x: usize,
    pub y: usize,
    pub size: Size,
}

impl Rect {
    /// `inner`, which is relative to this rectangle, in this rectangle's own coordinates.
    pub fn sub(self, inner: Rect) -> Rect {
        Rect { x: self.x + inner.x, y: self.y + inner.y, size: inner.size }
    }
}

/// Reusable pixels of one byte (grey) or four (RGB and alpha or filler; these resize fastest).
#[derive(Default)]
pub(crate) struct Canvas {
    bytes: Vec<u8>,
    pub size: Size,
    pub depth: usize,
}

impl Canvas {
    /// Takes a new shape and returns its bytes, which hold leftovers until they are overwritten.
    pub fn reshape(&mut self, size: Size, depth: usize) -> &mut [u8] {
        (self.size, self.depth) = (size, depth);
        grown(&mut self.bytes, size.area() * depth)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.size.area() * self.depth]
    }

    /// The part of row `y` of `rect`.
    pub fn row(&self, rect: Rect, y: usize) -> &[u8] {
        &self.bytes[((rect.y + y) * self.size.width + rect.x) * self.depth..][..rect.size.width * self.depth]
    }
}

/// Scratch space past this is given back when the next picture does not need it.
const KEPT_BYTES: usize = 32 << 20;

/// The first `len` items of `buffer`, with whatever they held before.
pub(crate) fn grown<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if size_of_val(buffer.as_slice()) > KEPT_BYTES && len < buffer.len() / 4 {
        *buffer = Vec::new();
    }
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
    &mut buffer[..len]
}
