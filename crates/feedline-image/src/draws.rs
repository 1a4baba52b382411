//! Random rectangles, from torchvision's distributions.
//!
//! `libm` gives the same bits on every platform, which the system's `exp` and `log` do not.

use feedline_order::Rng;

use crate::geometry::{Rect, Size};

fn round(length: f64) -> usize {
    length.round_ties_even() as usize
}

/// The two sides of a random share of `now`'s area. The first over the second is within `ratio`.
fn sides(now: Size, scale: [f64; 2], ratio: [f64; 2], rng: &mut Rng) -> (usize, usize) {
    let area = now.width as f64 * now.height as f64 * rng.between(scale[0], scale[1]);
    let aspect = libm::exp(rng.between(libm::log(ratio[0]), libm::log(ratio[1])));
    (round((area * aspect).sqrt()), round((area / aspect).sqrt()))
}

/// Anywhere inside `now`, which is no smaller than `size`.
pub(crate) fn place(size: Size, now: Size, rng: &mut Rng) -> Rect {
    let y = rng.below((now.height - size.height + 1) as u64) as usize;
    let x = rng.below((now.width - size.width + 1) as u64) as usize;
    Rect { x, y, size }
}

/// Ten tries at a random area and aspect ratio, and then the centre.
pub(crate) fn resized_crop(now: Size, scale: [f64; 2], ratio: [f64; 2], rng: &mut Rng) -> Rect {
    for _ in 0..10 {
        let (width, height) = sides(now, scale, ratio, rng);
        if (1..=now.width).contains(&width) && (1..=now.height).contains(&height) {
            return place(Size { width, height }, now, rng);
        }
    }
    let (width, height, mut size) = (now.width as f64, now.height as f64, now);
    if width / height < ratio[0] {
        size.height = round(width / ratio[0]).clamp(1, now.height);
    } else if width / height > ratio[1] {
        size.width = round(height * ratio[1]).clamp(1, now.width);
    }
    Rect { x: (now.width - size.width) / 2, y: (now.height - size.height) / 2, size }
}

/// Ten tries at a rectangle that is smaller than the picture both ways. Its ratio is height to width.
pub(crate) fn erasure(now: Size, scale: [f64; 2], ratio: [f64; 2], rng: &mut Rng) -> Option<Rect> {
    (0..10).find_map(|_| {
        let (height, width) = sides(now, scale, ratio, rng);
        (width < now.width && height < now.height).then(|| place(Size { width, height }, now, rng))
    })
}

/// A standard normal number, by the Box-Muller method.
pub(crate) fn normal(rng: &mut Rng) -> f64 {
    let radius = (-2.0 * libm::log(1.0 - rng.between(0.0, 1.0))).sqrt();
    radius * libm::cos(rng.between(0.0, std::f64::consts::TAU))
}
