//! `ColorJitter` changes brightness, contrast, saturation and hue in a random order, with Pillow's arithmetic.

use crate::canvas::{Canvas, luma};
use crate::check;
use crate::error::ImageError;
use crate::geometry::Rect;
use crate::kernels::pointwise::{ColourKernel, copy, map};
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::{Action, Planner};

const NAMES: [&str; 4] = ["brightness", "contrast", "saturation", "hue"];
const KERNELS: [ColourKernel; 4] = [brightness, contrast, saturation, hue];

pub(crate) struct ColorJitter {
    /// The range of each adjustment, in the order of [`NAMES`]. `None` leaves it out.
    pub ranges: [Option<[f64; 2]>; 4],
}

impl Op for ColorJitter {
    fn effects(&self) -> Effects {
        Effects::COLOUR | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        NAMES.into_iter().zip(self.ranges).try_for_each(|(name, range)| {
            let (min, max) = if name == "hue" { (-0.5, 0.5) } else { (0.0, f64::MAX) };
            range.map_or(Ok(()), |range| check::range(&format!("ColorJitter: {name}"), range, min, max))
        })
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::photographic("ColorJitter", input)
    }

    fn plan(&self, Planner { plan, colour_rng, .. }: &mut Planner) -> Result<(), ImageError> {
        let mut order = [0, 1, 2, 3];
        for last in (1..order.len()).rev() {
            order.swap(last, colour_rng.below(last as u64 + 1) as usize);
        }
        for index in order {
            if let Some([low, high]) = self.ranges[index] {
                plan.push(Action::Colour(KERNELS[index], colour_rng.between(low, high)));
            }
        }
        Ok(())
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        input.is_normalised.then_some("ColorJitter")
    }
}

fn brightness(source: &Canvas, rect: Rect, factor: f64, out: &mut Canvas) {
    blend_with_grey(source, rect, 0, factor as f32, out);
}

fn contrast(source: &Canvas, rect: Rect, factor: f64, out: &mut Canvas) {
    blend_with_grey(source, rect, mean_grey(source, rect), factor as f32, out);
}

fn saturation(source: &Canvas, rect: Rect, factor: f64, out: &mut Canvas) {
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
fn hue(source: &Canvas, rect: Rect, turns: f64, out: &mut Canvas) {
    if source.depth == 1 {
        return copy(source, rect, out);
    }
    let shift = (turns * 255.0) as i32 as u8;
    map(source, rect, out, |pixel| shift_hue(pixel, shift));
}

/// A `factor` of 0 gives `from`, 1 gives `to`, and a larger one extrapolates.
#[inline(always)]
fn blend(from: u8, to: u8, factor: f32) -> u8 {
    (f32::from(from) + factor * (f32::from(to) - f32::from(from))) as u8
}

fn blend_with_grey(source: &Canvas, rect: Rect, grey: u8, factor: f32, out: &mut Canvas) {
    let table: [u8; 256] = std::array::from_fn(|value| blend(grey, value as u8, factor));
    let blended = |value: u8| table[usize::from(value)];
    match source.depth {
        1 => map(source, rect, out, |[value]| [blended(value)]),
        _ => map(source, rect, out, |[r, g, b, a]| [blended(r), blended(g), blended(b), a]),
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
    let hue = ((sector * chroma + offset) * 42.5 / chroma.max(1.0)) as u8;
    let sixths = f32::from(hue.wrapping_add(shift)) * (6.0 / 255.0);
    let new_chroma = value * f32::from((chroma * 255.0 / value.max(1.0)) as u8) / 255.0;
    let channel = |phase: f32| {
        let at = if phase + sixths >= 6.0 { phase + sixths - 6.0 } else { phase + sixths };
        (value - new_chroma * at.min(4.0 - at).clamp(0.0, 1.0) + 0.5) as u8
    };
    [channel(5.0), channel(3.0), channel(1.0), alpha]
}
