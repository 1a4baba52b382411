//! Random draws that several transforms share, with torchvision's distributions.
//!
//! `libm` gives the same bits on every platform, which the system's `exp` and `log` do not.

use feedline_order::Rng;

use crate::geometry::{Rect, Size};

/// True with probability `p`.
pub(crate) fn bernoulli(p: f64, rng: &mut Rng) -> bool {
    rng.between(0.0, 1.0) < p
}

/// Rounds as Python does, with halves going to the even number.
pub(crate) fn round(length: f64) -> usize {
    length.round_ties_even() as usize
}

/// The two sides of a rectangle that covers a fraction within `scale` of `picture`.
/// The first side divided by the second is within `ratio`.
pub(crate) fn sides(picture: Size, scale: [f64; 2], ratio: [f64; 2], rng: &mut Rng) -> (usize, usize) {
    let area = picture.width as f64 * picture.height as f64 * rng.between(scale[0], scale[1]);
    let aspect = libm::exp(rng.between(libm::log(ratio[0]), libm::log(ratio[1])));
    (round((area * aspect).sqrt()), round((area / aspect).sqrt()))
}

/// A rectangle of `size` anywhere inside `picture`, which must be at least as large.
pub(crate) fn place(size: Size, picture: Size, rng: &mut Rng) -> Rect {
    let y = rng.below((picture.height - size.height + 1) as u64) as usize;
    let x = rng.below((picture.width - size.width + 1) as u64) as usize;
    Rect { x, y, size }
}

/// A standard normal number, by the Box-Muller method.
pub(crate) fn normal(rng: &mut Rng) -> f64 {
    let radius = (-2.0 * libm::log(1.0 - rng.between(0.0, 1.0))).sqrt();
    radius * libm::cos(rng.between(0.0, std::f64::consts::TAU))
}
