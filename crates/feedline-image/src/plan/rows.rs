//! The result of a plan, as the output pass reads it.

use crate::canvas::Canvas;
use crate::geometry::Rect;
use crate::kernels::convolution::Convolution;

/// The rows of a picture, before its pending flips.
pub(crate) enum Rows<'a> {
    Stored(&'a Canvas, Rect),
    /// The last stage is a resize of this canvas, which computes each row when it is asked for. The row is then
    /// in the L1 cache, and the arithmetic overlaps with writing the row before it to memory.
    Resized(&'a Canvas, &'a mut Convolution),
}

impl Rows<'_> {
    /// Bytes per pixel.
    pub fn depth(&self) -> usize {
        let (Self::Stored(canvas, _) | Self::Resized(canvas, _)) = self;
        canvas.depth
    }

    #[inline(always)]
    pub fn get(&mut self, y: usize) -> &[u8] {
        match self {
            Self::Stored(canvas, rect) => canvas.row(*rect, y),
            Self::Resized(canvas, convolution) => convolution.row(canvas, y),
        }
    }
}
