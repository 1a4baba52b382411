//! The functions that weigh a pixel by its distance.
//!
//! Each is evaluated in the order of `fast_image_resize`'s own, since another order could round differently.

use std::f64::consts::PI;

use fast_image_resize::{Filter, FilterType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kernel {
    Box,
    Triangle,
    Hamming,
    /// Keys' cubic with a slope of -0.5, as in Pillow.
    CatmullRom,
    /// Keys' cubic with a slope of -0.75, as in OpenCV.
    SharpCubic,
    Lanczos3,
    Lanczos4,
}

impl Kernel {
    /// How many pixels the kernel reaches to each side.
    pub fn reach(self) -> f64 {
        match self {
            Self::Box => 0.5,
            Self::Triangle | Self::Hamming => 1.0,
            Self::CatmullRom | Self::SharpCubic => 2.0,
            Self::Lanczos3 => 3.0,
            Self::Lanczos4 => 4.0,
        }
    }

    /// The same kernel, for `fast_image_resize`.
    pub fn for_library(self) -> FilterType {
        let custom = |name, weight| {
            FilterType::Custom(Filter::new(name, weight, self.reach()).expect("the reach is positive"))
        };
        match self {
            Self::Box => FilterType::Box,
            Self::Triangle => FilterType::Bilinear,
            Self::Hamming => FilterType::Hamming,
            Self::CatmullRom => FilterType::CatmullRom,
            Self::SharpCubic => custom("cubic", sharp_cubic),
            Self::Lanczos3 => FilterType::Lanczos3,
            Self::Lanczos4 => custom("Lanczos4", lanczos4),
        }
    }
}

#[inline(always)]
pub(super) fn rectangle(x: f64) -> f64 {
    if -0.5 < x && x <= 0.5 { 1.0 } else { 0.0 }
}

#[inline(always)]
pub(super) fn triangle(x: f64) -> f64 {
    if x.abs() < 1.0 { 1.0 - x.abs() } else { 0.0 }
}

pub(super) fn hamming(x: f64) -> f64 {
    let angle = x.abs() * PI;
    match x.abs() {
        0.0 => 1.0,
        ..1.0 => (0.54 + 0.46 * angle.cos()) * angle.sin() / angle,
        _ => 0.0,
    }
}

#[inline(always)]
pub(super) fn catmull_rom(x: f64) -> f64 {
    match x.abs() {
        x @ ..1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x @ ..2.0 => -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0),
        _ => 0.0,
    }
}

#[inline(always)]
pub(super) fn sharp_cubic(x: f64) -> f64 {
    match x.abs() {
        x @ ..1.0 => (1.25 * x - 2.25) * x * x + 1.0,
        x @ ..2.0 => -0.75 * (x - 1.0) * (x - 2.0) * (x - 2.0),
        _ => 0.0,
    }
}

pub(super) fn lanczos3(x: f64) -> f64 {
    let sinc = |angle: f64| if angle == 0.0 { 1.0 } else { angle.sin() / angle };
    if (-3.0..3.0).contains(&x) { sinc(x * PI) * sinc(x / 3.0 * PI) } else { 0.0 }
}

pub(super) fn lanczos4(x: f64) -> f64 {
    let sinc = |angle: f64| if angle == 0.0 { 1.0 } else { libm::sin(angle) / angle };
    if x.abs() < 4.0 { sinc(x * PI) * sinc(x * PI / 4.0) } else { 0.0 }
}
