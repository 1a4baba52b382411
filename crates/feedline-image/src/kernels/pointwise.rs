//! Kernels that make each output pixel from one input pixel: mapping, copying, mirroring and painting.

use feedline_order::Rng;

use crate::canvas::Canvas;
use crate::geometry::Rect;
use crate::simd::accelerated;

/// A transform's own kernel, which recolours `rect` of `source` by `amount` into `out`.
pub(crate) type ColourKernel = fn(source: &Canvas, rect: Rect, amount: f64, out: &mut Canvas);

/// Applies `change` to each pixel. `FROM` must be the source's depth, and `TO` becomes that of `out`.
#[inline(always)]
pub(crate) fn map<const FROM: usize, const TO: usize>(
    source: &Canvas,
    rect: Rect,
    out: &mut Canvas,
    change: impl Fn([u8; FROM]) -> [u8; TO],
) {
    let rows = out.reshape(rect.size, TO).as_chunks_mut().0.chunks_exact_mut(rect.size.width);
    accelerated(
        #[inline(always)]
        || {
            for (y, row) in rows.enumerate() {
                for (new, &old) in row.iter_mut().zip(source.row(rect, y).as_chunks().0) {
                    *new = change(old);
                }
            }
        },
    );
}

pub(crate) fn copy(source: &Canvas, rect: Rect, out: &mut Canvas) {
    mirror(source, rect, false, false, out);
}

/// Expands a grey canvas to four bytes per pixel, so that it can hold colour.
pub(crate) fn expand_grey(source: &Canvas, rect: Rect, out: &mut Canvas) {
    match source.depth {
        1 => map(source, rect, out, |[grey]| [grey, grey, grey, 255]),
        _ => copy(source, rect, out),
    }
}

pub(crate) fn mirror(source: &Canvas, rect: Rect, across: bool, down: bool, out: &mut Canvas) {
    match source.depth {
        1 => mirror_pixels::<1>(source, rect, across, down, out),
        _ => mirror_pixels::<4>(source, rect, across, down, out),
    }
}

fn mirror_pixels<const DEPTH: usize>(
    source: &Canvas,
    rect: Rect,
    across: bool,
    down: bool,
    out: &mut Canvas,
) {
    let rows = out.reshape(rect.size, DEPTH).as_chunks_mut::<DEPTH>().0.chunks_exact_mut(rect.size.width);
    for (y, row) in rows.enumerate() {
        row.copy_from_slice(source.row(rect, if down { rect.size.height - 1 - y } else { y }).as_chunks().0);
        if across {
            row.reverse();
        }
    }
}

/// Paints `area` with `fill`, or with uniform noise if there is a seed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Paint {
    pub area: Rect,
    pub fill: [u8; 4],
    pub noise_seed: Option<u64>,
}

impl Paint {
    pub fn apply(&self, source: &Canvas, rect: Rect, out: &mut Canvas) {
        copy(source, rect, out);
        let (area, depth, mut noise) = (self.area, out.depth, self.noise_seed.map(Rng::new));
        let rows = out.reshape(rect.size, depth).chunks_exact_mut(rect.size.width * depth);
        for row in rows.skip(area.y).take(area.size.height) {
            for pixel in row.chunks_exact_mut(depth).skip(area.x).take(area.size.width) {
                let value = noise.as_mut().map_or(self.fill, |rng| (rng.bits() as u32).to_le_bytes());
                pixel.copy_from_slice(&value[..depth]);
            }
        }
    }
}
