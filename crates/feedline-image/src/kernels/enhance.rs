//! Kernels that change brightness, contrast, saturation, hue and sharpness, with Pillow's arithmetic.

use super::pointwise::{copy, map};
use super::tone::map_levels;
use crate::canvas::{Canvas, luma};
use crate::geometry::{Rect, Size};
use crate::simd::accelerated;

pub(crate) fn brightness(source: &Canvas, rect: Rect, factor: f64, out: &mut Canvas) {
    blend_with_grey(source, rect, 0, factor as f32, out);
}

pub(crate) fn contrast(source: &Canvas, rect: Rect, factor: f64, out: &mut Canvas) {
    blend_with_grey(source, rect, mean_grey(source, rect), factor as f32, out);
}

pub(crate) fn saturation(source: &Canvas, rect: Rect, factor: f64, out: &mut Canvas) {
    if source.depth == 1 {
        return copy(source, rect, out);
    }
    let factor = factor as f32;
    map(source, rect, out, |pixel @ [r, g, b, a]: [u8; 4]| {
        let grey = luma(pixel);
        [blend(grey, r, factor), blend(grey, g, factor), blend(grey, b, factor), a]
    });
}

/// `turns` is a fraction of the colour wheel.
pub(crate) fn hue(source: &Canvas, rect: Rect, turns: f64, out: &mut Canvas) {
    if source.depth == 1 {
        return copy(source, rect, out);
    }
    let shift = (turns * 255.0) as i32 as u8;
    map(source, rect, out, |pixel| shift_hue(pixel, shift));
}

/// Blends with a smoothed copy, in which a pixel counts five times as much as each neighbour. The edges stay as they are.
pub(crate) fn sharpness(source: &Canvas, rect: Rect, factor: f64, out: &mut Canvas) {
    copy(source, rect, out);
    let (depth, Size { width, height }) = (source.depth, rect.size);
    let (rows, len) =
        (out.reshape(rect.size, depth).chunks_exact_mut(width * depth), width.saturating_sub(2) * depth);
    accelerated(
        #[inline(always)]
        || {
            for (y, row) in rows.enumerate().take(height - 1).skip(1).filter(|_| len > 0) {
                let near: [&[u8]; 9] =
                    std::array::from_fn(|at| &source.row(rect, y + at / 3 - 1)[at % 3 * depth..][..len]);
                let row = &mut row[depth..][..len];
                for at in 0..len {
                    let sum =
                        near.iter().fold(4 * u16::from(near[4][at]), |sum, line| sum + u16::from(line[at]));
                    row[at] = blend(((sum + 6) / 13) as u8, near[4][at], factor as f32);
                }
                row.iter_mut()
                    .zip(near[4])
                    .skip(3)
                    .step_by(4)
                    .filter(|_| depth == 4)
                    .for_each(|(alpha, &old)| *alpha = old);
            }
        },
    );
}

/// `value as u8`, in a form that the compiler vectorises.
#[inline(always)]
pub(super) fn to_level(value: f32) -> u8 {
    let low = if value > 0.0 { value } else { 0.0 };
    // SAFETY: the number is within 0..=255, since a NaN fails the first comparison.
    unsafe { (if low < 255.0 { low } else { 255.0 }).to_int_unchecked::<i32>() as u8 }
}

/// A `factor` of 0 gives `from`, 1 gives `to`, and a larger one extrapolates.
#[inline(always)]
fn blend(from: u8, to: u8, factor: f32) -> u8 {
    to_level(f32::from(from) + factor * (f32::from(to) - f32::from(from)))
}

fn blend_with_grey(source: &Canvas, rect: Rect, grey: u8, factor: f32, out: &mut Canvas) {
    map_levels(source, rect, out, |level| blend(grey, level, factor));
}

fn mean_grey(source: &Canvas, rect: Rect) -> u8 {
    let sum = |row: &[u8]| match source.depth {
        1 => row.iter().map(|&grey| u64::from(grey)).sum::<u64>(),
        _ => row.as_chunks().0.iter().map(|&pixel| u64::from(luma(pixel))).sum(),
    };
    let total: u64 = (0..rect.size.height).map(|y| sum(source.row(rect, y))).sum();
    (total as f64 / rect.size.area() as f64 + 0.5) as u8
}

/// Converts to HSV and back. Hue and saturation are truncated to a byte each, so that the result matches
/// torchvision's.
#[inline(always)]
fn shift_hue([r, g, b, alpha]: [u8; 4], shift: u8) -> [u8; 4] {
    let [r, g, b] = [r, g, b].map(f32::from);
    let value = r.max(g).max(b);
    let chroma = value - r.min(g).min(b);
    let (sector, offset) = match value {
        _ if value == r => (if g < b { 6.0 } else { 0.0 }, g - b),
        _ if value == g => (2.0, b - r),
        _ => (4.0, r - g),
    };
    let hue = to_level((sector * chroma + offset) * 42.5 / chroma.max(1.0));
    let sixths = f32::from(hue.wrapping_add(shift)) * (6.0 / 255.0);
    let new_chroma = value * f32::from(to_level(chroma * 255.0 / value.max(1.0))) / 255.0;
    let channel = |phase: f32| {
        let at = if phase + sixths >= 6.0 { phase + sixths - 6.0 } else { phase + sixths };
        to_level(value - new_chroma * at.min(4.0 - at).clamp(0.0, 1.0) + 0.5)
    };
    [channel(5.0), channel(3.0), channel(1.0), alpha]
}
