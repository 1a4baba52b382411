//! Argument checks that several transforms share. Each error is a message for the user.

use crate::kernels::resample::Interpolation;
use crate::pixel_format::PixelFormat;

pub(crate) fn require(is_valid: bool, problem: impl Into<String>) -> Result<(), String> {
    if is_valid { Ok(()) } else { Err(problem.into()) }
}

pub(crate) fn size(name: &str, size: [u32; 2]) -> Result<(), String> {
    require(!size.contains(&0), format!("{name}: size must be at least 1, not {size:?}"))
}

pub(crate) fn probability(name: &str, p: f64) -> Result<(), String> {
    require((0.0..=1.0).contains(&p), format!("{name}: p must be in 0..1, not {p}"))
}

/// Requires an ordered pair within `min..=max`. A `max` of `f64::MAX` means no upper bound.
pub(crate) fn range(name: &str, range: [f64; 2], min: f64, max: f64) -> Result<(), String> {
    let [low, high] = range;
    let bounds = if max == f64::MAX { format!("from {min} up") } else { format!("within {min}..{max}") };
    require(
        min <= low && low <= high && high <= max,
        format!("{name} must be a (min, max) {bounds}, not {range:?}"),
    )
}

pub(crate) fn scale_and_ratio(name: &str, scale: [f64; 2], ratio: [f64; 2]) -> Result<(), String> {
    let is_range = |[low, high]: [f64; 2]| low >= 0.0 && low <= high && high > 0.0 && high.is_finite();
    require(
        is_range(scale) && is_range(ratio) && ratio[0] > 0.0,
        format!("{name}: scale and ratio must each be a positive (min, max), not {scale:?} and {ratio:?}"),
    )
}

pub(crate) fn warp_interpolation(name: &str, interpolation: Interpolation) -> Result<(), String> {
    require(
        matches!(interpolation, Interpolation::Nearest | Interpolation::Bilinear | Interpolation::Bicubic),
        format!("{name}: interpolation must be nearest, bilinear or bicubic"),
    )
}

/// Requires one value for all channels, or one for each.
pub(crate) fn per_channel(name: &str, values: &[f64], input: &PixelFormat) -> Result<(), String> {
    let (count, channels) = (values.len(), input.channels);
    require(
        count == 1 || count == channels,
        format!(
            "{name} has values for {count} channels, but the image has {channels}. \
             Give one value, or one for each channel"
        ),
    )
}

/// Requires a fill colour that the picture can hold.
pub(crate) fn fill(name: &str, fill: &[f64], input: &PixelFormat) -> Result<(), String> {
    per_channel(name, fill, input)?;
    require(
        fill.iter().all(|&value| input.mode.holds(value)),
        format!("{name}: fill {fill:?} is no pixel of this mode. Give whole levels, from 0 to 255"),
    )
}

/// Requires a picture of colours or greys, rather than of class indices or depths.
pub(crate) fn photographic(name: &str, input: &PixelFormat) -> Result<(), String> {
    require(
        !input.mode.keeps_values(),
        format!("{name} would spoil the values that this mode keeps. Leave it out"),
    )
}
