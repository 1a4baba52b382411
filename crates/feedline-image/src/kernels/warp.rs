//! Applies an affine or a perspective warp, sampling where and how Pillow does.

use super::enhance::to_level;
use super::resample::Interpolation;
use crate::canvas::Canvas;
use crate::geometry::{Rect, Size};
use crate::mode::Mode;
use crate::simd::accelerated;

/// Maps a point of the result to a point of the source. The first row gives x, and the second y.
pub(crate) type Matrix = [[f64; 3]; 2];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Warp {
    pub matrix: Matrix,
    /// For a perspective, a third row of the matrix, by which the others are divided.
    pub divisor: Option<[f64; 3]>,
    /// The size of the result.
    pub size: Size,
    /// Nearest, bilinear or bicubic.
    pub interpolation: Interpolation,
    /// The pixel for points that fall outside the source.
    pub fill: [u8; 4],
}

/// Rotates counter-clockwise about a point.
pub(crate) fn rotation(degrees: f64, [x, y]: [f64; 2]) -> Matrix {
    let radians = -degrees.rem_euclid(360.0).to_radians();
    // Rounding makes a quarter turn exact.
    let [sin, cos] = [libm::sin, libm::cos].map(|of| (of(radians) * 1e15).round() / 1e15);
    [[cos, sin, x - cos * x - sin * y], [-sin, cos, y + sin * x - cos * y]]
}

impl Warp {
    pub fn affine(matrix: Matrix, size: Size, interpolation: Interpolation) -> Self {
        Self { matrix, divisor: None, size, interpolation, fill: [0; 4] }
    }

    /// The point of the result that shows `point` of the source.
    pub fn target_of(&self, point: [f64; 2]) -> [f64; 2] {
        // Each row of the matrix gives a line on which the target lies.
        let divisor = self.divisor.unwrap_or([0.0, 0.0, 1.0]);
        let [[a, b, c], [d, e, f]]: Matrix = std::array::from_fn(|axis| {
            std::array::from_fn(|at| self.matrix[axis][at] - point[axis] * divisor[at])
        });
        [b * f - c * e, c * d - a * f].map(|product| product / (a * e - b * d))
    }

    pub fn apply(&self, source: &Canvas, rect: Rect, mode: Mode, out: &mut Canvas) {
        match (self.interpolation, source.depth) {
            (Interpolation::Nearest, 1) if self.divisor.is_none() => self.nearest::<1>(source, rect, out),
            (Interpolation::Nearest, _) if self.divisor.is_none() => self.nearest::<4>(source, rect, out),
            (_, 1) => self.blend(source, rect, out, |[grey]| [f32::from(grey)], |[grey]| [to_level(grey)]),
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
                |[r, g, b, a]| [r / a, g / a, b / a, a].map(to_level),
            ),
            _ => {
                self.blend(source, rect, out, |pixel: [u8; 4]| pixel.map(f32::from), |sum| sum.map(to_level))
            }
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

    /// Any other warp. `load` converts a pixel to floats, and `store` converts it back.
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
        let (pixels, stride) = (source.onwards_from(rect).as_chunks::<DEPTH>().0, source.size.width);
        let rows = out.reshape(self.size, DEPTH).as_chunks_mut().0.chunks_exact_mut(self.size.width);
        accelerated(
            #[inline(always)]
            || {
                for (y, row) in (0..).zip(rows) {
                    for (x, pixel) in (0..).zip(row) {
                        let [u, v] = self.source_of(x, y);
                        *pixel = if !(0.0..width as f64).contains(&u) || !(0.0..height as f64).contains(&v) {
                            std::array::from_fn(|at| self.fill[at])
                        } else if self.interpolation == Interpolation::Nearest {
                            pixels[v as usize * stride + u as usize]
                        } else {
                            let (across, down) = (Taps::at(u, width), Taps::at(v, height));
                            store(down.interpolate(
                                cubic,
                                #[inline(always)]
                                |y| {
                                    across.interpolate(
                                        cubic,
                                        #[inline(always)]
                                        |x| load(pixels[y * stride + x]),
                                    )
                                },
                            ))
                        };
                    }
                }
            },
        );
    }

    /// The point of the source that shows in the middle of a pixel.
    #[inline(always)]
    fn source_of(&self, x: i32, y: i32) -> [f64; 2] {
        let row = |[a, b, c]: [f64; 3]| a * (f64::from(x) + 0.5) + b * (f64::from(y) + 0.5) + c;
        let (u, v) = (row(self.matrix[0]), row(self.matrix[1]));
        self.divisor.map_or([u, v], |divisor| [u / row(divisor), v / row(divisor)])
    }
}

/// The four pixels around a point of a line whose ends repeat, and how far the point lies past the second.
struct Taps([usize; 4], f32);

impl Taps {
    #[inline(always)]
    fn at(at: f64, len: usize) -> Self {
        let before = (at + 0.5) as isize - 1;
        let near = |offset: isize| (before + offset).max(0).min(len as isize - 1) as usize;
        Self([near(-1), near(0), near(1), near(2)], (at - 0.5 - before as f64) as f32)
    }

    /// A constant line gives its value exactly.
    #[inline(always)]
    fn interpolate<const N: usize>(&self, cubic: bool, get: impl Fn(usize) -> [f32; N]) -> [f32; N] {
        let (Self(near, fraction), mut out) = (self, [0.0; N]);
        let (left, right) = (get(near[1]), get(near[2]));
        if !cubic {
            (0..N).for_each(|n| out[n] = left[n] + (right[n] - left[n]) * fraction);
            return out;
        }
        let (first, last) = (get(near[0]), get(near[3]));
        for n in 0..N {
            // A cubic through the two pixels, whose slope at each is the difference of its neighbours.
            let (rise, start, end) = (right[n] - left[n], right[n] - first[n], last[n] - left[n]);
            let (square, cube) = (3.0 * rise - 2.0 * start - end, start + end - 2.0 * rise);
            out[n] = left[n] + fraction * (start + fraction * (square + fraction * cube));
        }
        out
    }
}
