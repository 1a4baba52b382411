//! Turns a picture upright, as its EXIF orientation says.

use crate::canvas::Canvas;
use crate::geometry::{Rect, Size};

/// An EXIF orientation: mirror the stored picture, and then swap its axes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Orientation {
    mirror_x: bool,
    mirror_y: bool,
    swap: bool,
}

impl Orientation {
    pub fn from_exif(code: u8) -> Self {
        Self {
            mirror_x: matches!(code, 2 | 3 | 7 | 8),
            mirror_y: matches!(code, 3 | 4 | 6 | 7),
            swap: code >= 5,
        }
    }

    pub fn size(self, size: Size) -> Size {
        if self.swap { size.transposed() } else { size }
    }

    /// Where a rectangle of the upright picture lies in the stored one.
    pub fn stored_rect(self, rect: Rect, stored: Size) -> Rect {
        let size = self.size(rect.size);
        let (x, y) = if self.swap { (rect.y, rect.x) } else { (rect.x, rect.y) };
        let x = if self.mirror_x { stored.width - size.width - x } else { x };
        let y = if self.mirror_y { stored.height - size.height - y } else { y };
        Rect { x, y, size }
    }

    pub fn apply(self, stored: &Canvas, out: &mut Canvas) {
        let size = self.size(stored.size);
        for (y, row) in
            out.reshape(size, stored.depth).chunks_exact_mut(size.width * stored.depth).enumerate()
        {
            for (x, pixel) in row.chunks_exact_mut(stored.depth).enumerate() {
                let one_pixel = Rect { x, y, size: Size { width: 1, height: 1 } };
                pixel.copy_from_slice(stored.row(self.stored_rect(one_pixel, stored.size), 0));
            }
        }
    }
}
