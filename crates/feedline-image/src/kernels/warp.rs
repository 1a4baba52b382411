//! Applies an affine warp, such as a rotation, sampling where and how Pillow does.

use super::resample::Interpolation;
use crate::canvas::Canvas;
use crate::geometry::{Rect, Size};
use crate::mode::Mode;

/// Maps a point of the result to a point of the source. The first row gives x, and the second y.
pub(crate) type Matrix = [[f64; 3]; 2];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Warp {
    pub matrix: Matrix,
    /// The size of the result.
    pub size: Size,
    /// Nearest, bilinear or bicubic.
    pub interpolation: Interpolation,
    /// The pixel for points that fall outside the source.
    pub fill: [u8; 4],
}

impl Warp {
    pub fn apply(&self, source: &Canvas, rect: Rect, mode: Mode, out: &mut Canvas) {
        let to_byte = |value: f32| value as u8;
        match (self.interpolation, source.depth) {
            (Interpolation::Nearest, 1) => self.nearest::<1>(source, rect, out),
            (Interpolation::Nearest, _) => self.nearest::<4>(source, rect, out),
            (_, 1) => self.blend(source, rect, out, |[grey]| [f32::from(grey)], |[grey]| [to_byte(grey)]),
            _ if mode.has_float_canvas() => {
                self.blend(source, rect, out, |bytes| [f32::from_ne_bytes(bytes)], |[one]| one.to_ne_bytes())
            }
            // Colours are weighted by alpha, or those of transparent pixels would bleed in.
            _ if mode == Mode::Rgba => self.blend(
                source,
                rect,
                out,
                |pixel: [u8; 4]| {
                    let [r, g, b, a] = pixel.map(f32::from);
                    [r * a, g * a, b * a, a]
                },
                |[r, g, b, a]| [r / a, g / a, b / a, a].map(to_byte),
            ),
            _ => self.blend(source, rect, out, |pixel: [u8; 4]| pixel.map(f32::from), |sum| sum.map(to_byte)),
        }
    }

    /// Nearest interpolation, which steps through the source in 16.16 fixed point.
    fn nearest<const DEPTH: usize>(&self, source: &Canvas, rect: Rect, out: &mut Canvas) {
        let fixed = |value: f64| (value * 65536.0 + 0.5).floor() as i64;
        let [across, down] = self.matrix.map(|[a, b, c]| [a, b, c + a * 0.5 + b * 0.5].map(fixed));
        let pixels = &source.bytes().as_chunks::<DEPTH>().0[rect.y * source.size.width + rect.x..];
        let fill = std::array::from_fn(|at| self.fill[at]);
        let rows = out.reshape(self.size, DEPTH).as_chunks_mut().0.chunks_exact_mut(self.size.width);
        for (y, row) in (0..).zip(rows) {
            let (mut u, mut v) = (across[2] + y * across[1], down[2] + y * down[1]);
            for pixel in row {
                let (x, y) = ((u >> 16) as usize, (v >> 16) as usize);
                let inside = x < rect.size.width && y < rect.size.height;
                *pixel = if inside { pixels[y * source.size.width + x] } else { fill };
                (u, v) = (u + across[0], v + down[0]);
            }
        }
    }

    /// Bilinear or bicubic interpolation. `load` converts a pixel to floats, and `store` converts it back.
    fn blend<const DEPTH: usize, const N: usize>(
        &self,
        source: &Canvas,
        rect: Rect,
        out: &mut Canvas,
        load: impl Fn([u8; DEPTH]) -> [f32; N],
        store: impl Fn([f32; N]) -> [u8; DEPTH],
    ) {
        let Size { width, height } = rect.size;
        let cubic = self.interpolation == Interpolation::Bicubic;
        let rows = out.reshape(self.size, DEPTH).as_chunks_mut().0.chunks_exact_mut(self.size.width);
        for (y, row) in rows.enumerate() {
            for (x, pixel) in row.iter_mut().enumerate() {
                let [u, v] = self.matrix.map(|[a, b, c]| a * (x as f64 + 0.5) + b * (y as f64 + 0.5) + c);
                if !(0.0..width as f64).contains(&u) || !(0.0..height as f64).contains(&v) {
                    *pixel = std::array::from_fn(|at| self.fill[at]);
                    continue;
                }
                *pixel = store(interpolate(v, height, cubic, |y| {
                    let line = source.row(rect, y).as_chunks().0;
                    interpolate(u, width, cubic, |x| load(line[x]))
                }));
            }
        }
    }
}

/// Interpolates a line of `len` pixels at `at`, repeating its ends. A constant line gives its value exactly.
#[inline(always)]
fn interpolate<const N: usize>(
    at: f64,
    len: usize,
    cubic: bool,
    get: impl Fn(usize) -> [f32; N],
) -> [f32; N] {
    let before = (at + 0.5) as isize - 1;
    let fraction = (at - 0.5 - before as f64) as f32;
    let near = |offset: isize| get((before + offset).clamp(0, len as isize - 1) as usize);
    let (left, right) = (near(0), near(1));
    if !cubic {
        return std::array::from_fn(|n| left[n] + (right[n] - left[n]) * fraction);
    }
    let (first, last) = (near(-1), near(2));
    std::array::from_fn(|n| {
        // A cubic through the two pixels, whose slope at each is the difference of its neighbours.
        let (rise, start, end) = (right[n] - left[n], right[n] - first[n], last[n] - left[n]);
        let (square, cube) = (3.0 * rise - 2.0 * start - end, start + end - 2.0 * rise);
        left[n] + fraction * (start + fraction * (square + fraction * cube))
    })
}
