//! Rotation, sampled where and how Pillow samples it.

use crate::geometry::{Canvas, Rect, Size};
use crate::{Interpolation, Mode};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rotation {
    /// From a point of the result to a point of the source, as rows for x and y.
    matrix: [[f64; 3]; 2],
    pub size: Size,
    interpolation: Interpolation,
    pub fill: [u8; 4],
}

impl Rotation {
    /// Turns a picture of `from` counter-clockwise.
    pub fn new(
        from: Size,
        degrees: f64,
        center: Option<[f64; 2]>,
        expand: bool,
        interpolation: Interpolation,
        fill: [u8; 4],
    ) -> Self {
        let (degrees, width, height) = (degrees.rem_euclid(360.0), from.width as f64, from.height as f64);
        // Rounded, so that a quarter turn is exact.
        let [sin, cos] = [libm::sin, libm::cos].map(|of| (of(-degrees.to_radians()) * 1e15).round() / 1e15);
        let [x, y] = center.unwrap_or([width / 2.0, height / 2.0]);
        let mut matrix = [[cos, sin, x - cos * x - sin * y], [-sin, cos, y + sin * x - cos * y]];
        let mut size = from;
        if expand {
            let [across, down] = matrix.map(|[a, b, c]| {
                let corners = [c, a * width + c, b * height + c, a * width + b * height + c];
                let [low, high] = [f64::min, f64::max].map(|pick| corners.into_iter().fold(c, pick));
                if cos == 0.0 && center.is_none() { high - low } else { high.ceil() - low.floor() }
            });
            size = Size { width: (across as usize).max(1), height: (down as usize).max(1) };
            for [a, b, c] in &mut matrix {
                *c -= *a * (across - width) / 2.0 + *b * (down - height) / 2.0;
            }
        }
        Self { matrix, size, interpolation, fill }
    }

    pub fn apply(&self, source: &Canvas, rect: Rect, mode: Mode, out: &mut Canvas) {
        let level = |value: f32| value as u8;
        match (self.interpolation, source.depth) {
            (Interpolation::Nearest, 1) => self.pick::<1>(source, rect, out),
            (Interpolation::Nearest, _) => self.pick::<4>(source, rect, out),
            (_, 1) => self.blend(source, rect, out, |[grey]| [f32::from(grey)], |[grey]| [level(grey)]),
            _ if mode.is_wide() => {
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
                |[r, g, b, a]| [r / a, g / a, b / a, a].map(level),
            ),
            _ => self.blend(source, rect, out, |pixel: [u8; 4]| pixel.map(f32::from), |sum| sum.map(level)),
        }
    }

    /// Nearest, stepping through the source in 16.16 fixed point.
    fn pick<const DEPTH: usize>(&self, source: &Canvas, rect: Rect, out: &mut Canvas) {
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

/// The value at `at` of a line of `len` pixels, whose ends repeat. A flat line keeps its value exactly.
#[inline(always)]
fn interpolate<const N: usize>(
    at: f64,
    len: usize,
    cubic: bool,
    get: impl Fn(usize) -> [f32; N],
) -> [f32; N] {
    let before = (at + 0.5) as isize - 1;
    let share = (at - 0.5 - before as f64) as f32;
    let near = |offset: isize| get((before + offset).clamp(0, len as isize - 1) as usize);
    let (left, right) = (near(0), near(1));
    if !cubic {
        return std::array::from_fn(|n| left[n] + (right[n] - left[n]) * share);
    }
    let (first, last) = (near(-1), near(2));
    std::array::from_fn(|n| {
        // A cubic through the two pixels, whose slope at each is the difference of its neighbours.
        let (rise, start, end) = (right[n] - left[n], right[n] - first[n], last[n] - left[n]);
        let (square, cube) = (3.0 * rise - 2.0 * start - end, start + end - 2.0 * rise);
        left[n] + share * (start + share * (square + share * cube))
    })
}
