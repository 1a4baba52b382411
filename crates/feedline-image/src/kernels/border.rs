//! Draws a border around a picture.

use serde::{Deserialize, Serialize};

use crate::canvas::Canvas;
use crate::geometry::{Rect, Size};

/// What a border shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PaddingMode {
    /// The fill colour.
    #[default]
    Constant,
    /// The picture's outermost pixels, repeated.
    Edge,
    /// The picture, mirrored about its last pixel.
    Reflect,
    /// The picture, mirrored about its edge.
    Symmetric,
}

impl PaddingMode {
    /// The source position that shows at `at`, along an axis of `len`. `None` means the fill colour.
    pub(super) fn source(self, at: isize, len: usize) -> Option<usize> {
        let len = len as isize;
        let folded = |period: isize, turn: isize| {
            let at = at.rem_euclid(period.max(1));
            if at < len { at } else { turn - at }
        };
        Some(match self {
            _ if (0..len).contains(&at) => at,
            Self::Constant => return None,
            Self::Edge => at.clamp(0, len - 1),
            Self::Reflect => folded(2 * len - 2, 2 * len - 2),
            Self::Symmetric => folded(2 * len, 2 * len - 1),
        } as usize)
    }
}

/// A border's widths and content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Padding {
    /// The left, top, right and bottom widths.
    pub sides: [u32; 4],
    /// One value for all channels, or one for each.
    pub fill: Vec<f64>,
    pub mode: PaddingMode,
}

impl Padding {
    /// A black border of the same width on every side.
    pub fn all(pixels: u32) -> Self {
        Self { sides: [pixels; 4], fill: vec![0.0], mode: PaddingMode::Constant }
    }

    pub(crate) fn widths(&self) -> [usize; 4] {
        self.sides.map(|side| side as usize)
    }
}

/// Places the source's top left corner at `x`, `y` in a picture of `size`. A fused crop can make them negative.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Border {
    pub x: isize,
    pub y: isize,
    pub size: Size,
    pub fill: [u8; 4],
    pub mode: PaddingMode,
}

impl Border {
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
            let Some(y) = self.mode.source(y as isize - self.y, rect.size.height) else {
                row.fill(fill);
                continue;
            };
            let pixels = source.row(rect, y).as_chunks::<DEPTH>().0;
            if start < end {
                row[start..end].copy_from_slice(&pixels[(start as isize - self.x) as usize..][..end - start]);
            }
            for x in (0..start).chain(end..width) {
                row[x] = self.mode.source(x as isize - self.x, pixels.len()).map_or(fill, |x| pixels[x]);
            }
        }
    }
}
