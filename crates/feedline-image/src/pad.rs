//! Borders.

use crate::PaddingMode;
use crate::geometry::{Canvas, Rect, Size};

/// A picture of `size` with the source's corner at `x`, `y`. A later crop moves that corner, perhaps outside.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pad {
    pub x: isize,
    pub y: isize,
    pub size: Size,
    pub fill: [u8; 4],
    pub mode: PaddingMode,
}

impl Pad {
    /// The source position that shows at `at`, along an axis of `len`. `None` is the fill.
    fn source(&self, at: isize, len: usize) -> Option<usize> {
        let len = len as isize;
        let folded = |period: isize, turn: isize| {
            let at = at.rem_euclid(period.max(1));
            if at < len { at } else { turn - at }
        };
        Some(match self.mode {
            _ if (0..len).contains(&at) => at,
            PaddingMode::Constant => return None,
            PaddingMode::Edge => at.clamp(0, len - 1),
            PaddingMode::Reflect => folded(2 * len - 2, 2 * len - 2),
            PaddingMode::Symmetric => folded(2 * len, 2 * len - 1),
        } as usize)
    }

    pub fn apply(&self, source: &Canvas, rect: Rect, out: &mut Canvas) {
        match source.depth {
            1 => self.draw::<1>(source, rect, out),
            _ => self.draw::<4>(source, rect, out),
        }
    }

    fn draw<const DEPTH: usize>(&self, source: &Canvas, rect: Rect, out: &mut Canvas) {
        let (width, fill): (_, [u8; DEPTH]) = (self.size.width, std::array::from_fn(|at| self.fill[at]));
        let [start, end] =
            [self.x, self.x + rect.size.width as isize].map(|x| x.clamp(0, width as isize) as usize);
        let rows = out.reshape(self.size, DEPTH).as_chunks_mut::<DEPTH>().0.chunks_exact_mut(width);
        for (y, row) in rows.enumerate() {
            let Some(y) = self.source(y as isize - self.y, rect.size.height) else {
                row.fill(fill);
                continue;
            };
            let pixels = source.row(rect, y).as_chunks::<DEPTH>().0;
            if start < end {
                row[start..end].copy_from_slice(&pixels[(start as isize - self.x) as usize..][..end - start]);
            }
            for x in (0..start).chain(end..width) {
                row[x] = self.source(x as isize - self.x, pixels.len()).map_or(fill, |x| pixels[x]);
            }
        }
    }
}
