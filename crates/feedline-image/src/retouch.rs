//! Changes that leave each pixel where it is or mirror it. The colour ones use Pillow's arithmetic.

use feedline_order::Rng;

use crate::decode::luma;
use crate::geometry::{Canvas, Rect};
use crate::simd::accelerated;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Retouch {
    Brightness(f32),
    Contrast(f32),
    Saturation(f32),
    /// A turn of the colour wheel, in 256ths.
    Hue(u8),
    Grey,
    /// Gives a grey canvas room for colour.
    Widen,
    Mirror {
        x: bool,
        y: bool,
    },
    /// Paints a rectangle: with noise if there is a seed, and else with the fill.
    Paint {
        area: Rect,
        fill: [u8; 4],
        noise: Option<u64>,
    },
}

impl Retouch {
    pub fn apply(self, source: &Canvas, rect: Rect, out: &mut Canvas) {
        let blend = |from: u8, to: u8, share: f32| {
            (f32::from(from) + share * (f32::from(to) - f32::from(from))) as u8
        };
        let towards = |out: &mut Canvas, from: u8, share: f32| {
            let table: [u8; 256] = std::array::from_fn(|level| blend(from, level as u8, share));
            let new = |level: u8| table[usize::from(level)];
            match source.depth {
                1 => map(source, rect, out, |[grey]| [new(grey)]),
                _ => map(source, rect, out, |[r, g, b, a]| [new(r), new(g), new(b), a]),
            }
        };
        match (self, source.depth) {
            (Self::Brightness(factor), _) => towards(out, 0, factor),
            (Self::Contrast(factor), _) => towards(out, mean_grey(source, rect), factor),
            (Self::Saturation(factor), 4) => map(source, rect, out, |pixel @ [r, g, b, a]: [u8; 4]| {
                let grey = luma(pixel);
                [blend(grey, r, factor), blend(grey, g, factor), blend(grey, b, factor), a]
            }),
            (Self::Hue(turn), 4) => map(source, rect, out, |pixel| turn_hue(pixel, turn)),
            (Self::Grey, 4) => map(source, rect, out, |pixel| [luma(pixel)]),
            (Self::Widen, 1) => map(source, rect, out, |[grey]| [grey, grey, grey, 255]),
            (Self::Mirror { x, y }, 1) => mirror::<1>(source, rect, x, y, out),
            (Self::Mirror { x, y }, _) => mirror::<4>(source, rect, x, y, out),
            (_, 1) => mirror::<1>(source, rect, false, false, out),
            _ => mirror::<4>(source, rect, false, false, out),
        }
        if let Self::Paint { area, fill, noise } = self {
            let (depth, mut noise) = (out.depth, noise.map(Rng::new));
            let rows = out.reshape(rect.size, depth).chunks_exact_mut(rect.size.width * depth);
            for row in rows.skip(area.y).take(area.size.height) {
                for pixel in row.chunks_exact_mut(depth).skip(area.x).take(area.size.width) {
                    let value = noise.as_mut().map_or(fill, |rng| (rng.bits() as u32).to_le_bytes());
                    pixel.copy_from_slice(&value[..depth]);
                }
            }
        }
    }
}

#[inline(always)]
fn map<const FROM: usize, const TO: usize>(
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

fn mirror<const DEPTH: usize>(source: &Canvas, rect: Rect, across: bool, down: bool, out: &mut Canvas) {
    let rows = out.reshape(rect.size, DEPTH).as_chunks_mut::<DEPTH>().0.chunks_exact_mut(rect.size.width);
    for (y, row) in rows.enumerate() {
        row.copy_from_slice(source.row(rect, if down { rect.size.height - 1 - y } else { y }).as_chunks().0);
        if across {
            row.reverse();
        }
    }
}

fn mean_grey(source: &Canvas, rect: Rect) -> u8 {
    let sum = |row: &[u8]| match source.depth {
        1 => row.iter().map(|&grey| u64::from(grey)).sum::<u64>(),
        _ => row.as_chunks().0.iter().map(|&pixel| u64::from(luma(pixel))).sum(),
    };
    let total: u64 = (0..rect.size.height).map(|y| sum(source.row(rect, y))).sum();
    (total as f64 / rect.size.area() as f64 + 0.5) as u8
}

/// By way of hue and saturation cut to a byte each, as torchvision does it. Exact ones would differ by levels.
#[inline(always)]
fn turn_hue([r, g, b, alpha]: [u8; 4], turn: u8) -> [u8; 4] {
    let [r, g, b] = [r, g, b].map(f32::from);
    let value = r.max(g).max(b);
    let spread = value - r.min(g).min(b);
    let (sector, lean) = match value {
        _ if value == r => (if g < b { 6.0 } else { 0.0 }, g - b),
        _ if value == g => (2.0, b - r),
        _ => (4.0, r - g),
    };
    let hue = ((sector * spread + lean) * 42.5 / spread.max(1.0)) as u8;
    let sixths = f32::from(hue.wrapping_add(turn)) * (6.0 / 255.0);
    let depth = value * f32::from((spread * 255.0 / value.max(1.0)) as u8) / 255.0;
    let channel = |phase: f32| {
        let at = if phase + sixths >= 6.0 { phase + sixths - 6.0 } else { phase + sixths };
        (value - depth * at.min(4.0 - at).clamp(0.0, 1.0) + 0.5) as u8
    };
    [channel(5.0), channel(3.0), channel(1.0), alpha]
}
