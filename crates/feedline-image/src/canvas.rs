//! The in-memory picture that decoders and kernels read and write.

use crate::buffer::PixelBuffer;
use crate::error::ImageError;
use crate::geometry::{Rect, Size};

/// A picture whose memory is reused from sample to sample.
#[derive(Default)]
pub(crate) struct Canvas {
    buffer: PixelBuffer,
    pub size: Size,
    /// Bytes per pixel: 1 for grey, or 4 for RGBA or one `f32`. RGB is padded to 4, which resizes fastest.
    pub depth: usize,
}

impl Canvas {
    /// The spare bytes after the last row, so that a kernel may read whole vectors there.
    pub const SLACK: usize = 128;

    /// Allocates enough for a picture of `size`, at either depth.
    pub fn reserve(&mut self, size: Size) -> Result<(), ImageError> {
        self.buffer.take(4 * size.area() + Self::SLACK).map(drop)
    }

    /// Sets the size, which must have been reserved, and returns the bytes. They still hold stale pixels.
    pub fn reshape(&mut self, size: Size, depth: usize) -> &mut [u8] {
        (self.size, self.depth) = (size, depth);
        &mut self.buffer.bytes_mut()[..size.area() * depth]
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer.bytes()[..self.size.area() * self.depth]
    }

    /// The bytes from the corner of `rect` to the end of the slack.
    pub fn onwards_from(&self, rect: Rect) -> &[u8] {
        &self.buffer.bytes()[(rect.y * self.size.width + rect.x) * self.depth..]
    }

    /// Row `y` of `rect`, counted from the rectangle's top.
    pub fn row(&self, rect: Rect, y: usize) -> &[u8] {
        &self.buffer.bytes()[((rect.y + y) * self.size.width + rect.x) * self.depth..]
            [..rect.size.width * self.depth]
    }
}

/// A pixel's grey value, with Pillow's weights and rounding.
#[inline(always)]
pub(crate) fn luma([r, g, b, _]: [u8; 4]) -> u8 {
    ((u32::from(r) * 19595 + u32::from(g) * 38470 + u32::from(b) * 7471 + 0x8000) >> 16) as u8
}
