//! Tracks the channels, type and normalisation that a list of transforms gives a picture.
//!
//! Kernels always work on raw pixel values. `ToTensor`, `ToDtype` and `Normalize` only change the [`PixelFormat`],
//! and the output pass applies their combined effect.

use serde::Serialize;

use crate::mode::{Layout, Mode, Sample};

/// The scale of one channel, on which a raw pixel value reads `raw * gain + bias`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scale {
    pub gain: f64,
    pub bias: f64,
}

impl Scale {
    pub const RAW: Self = Self { gain: 1.0, bias: 0.0 };
    /// Maps 0..255 to 0..1.
    pub const UNIT: Self = Self { gain: 1.0 / 255.0, bias: 0.0 };

    /// Converts `value` from this scale to `other`. The result is exact if the two are equal.
    pub fn to(self, other: Self, value: f64) -> f64 {
        let ratio = other.gain / self.gain;
        value * ratio + (other.bias - self.bias * ratio)
    }
}

/// The format that a picture would have at one point in a list of transforms, if they ran one by one.
#[derive(Clone, Copy, Default)]
pub(crate) struct PixelFormat {
    pub mode: Mode,
    pub channels: usize,
    /// Each channel's scale, or `None` while the values are raw.
    pub rescaled: Option<[Scale; 4]>,
    /// The type of the latest `ToDtype`.
    pub cast: Option<Sample>,
    /// Whether a `Normalize` has been applied.
    pub is_normalised: bool,
}

impl PixelFormat {
    /// The format before any transform.
    pub fn new(mode: Mode) -> Self {
        Self { mode, channels: mode.channels(), ..Self::default() }
    }

    pub fn scales(&self) -> [Scale; 4] {
        self.rescaled.unwrap_or([Scale::RAW; 4])
    }

    /// The scales that `ToTensor` gives. Class indices and depths have no 0..1 scale, so they stay raw.
    pub fn unit_scales(&self) -> [Scale; 4] {
        [if self.mode.keeps_values() { Scale::RAW } else { Scale::UNIT }; 4]
    }

    /// Whether any of `ToTensor`, `ToDtype` and `Normalize` has been applied.
    pub fn is_converted(&self) -> bool {
        self.rescaled.is_some() || self.cast.is_some()
    }

    pub fn sample(&self) -> Sample {
        match self.cast {
            Some(dtype) if dtype.is_float() => dtype,
            _ if self.rescaled.is_some() => Sample::Float32,
            cast => cast.unwrap_or(self.mode.sample()),
        }
    }

    /// Whether `fill` is another colour on this format's scales than as a raw pixel.
    pub fn changes_fill(&self, fill: &[f64]) -> bool {
        let mut channels = self.scales().into_iter().zip(fill.iter().cycle());
        channels.any(|(scale, &raw)| (Scale::RAW.to(scale, raw) - raw).abs() > 1e-9)
    }
}

/// The output pass's arithmetic, for a GPU to do instead: `(raw * gain + bias) / divisor` in `f32`, cast to
/// `dtype`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Normalisation {
    /// One entry for each channel, as in `bias`.
    gain: Vec<f32>,
    bias: Vec<f32>,
    divisor: f32,
    dtype: Sample,
    layout: Layout,
}

impl Normalisation {
    pub(crate) fn new(format: &PixelFormat, layout: Layout) -> Self {
        let (scales, dtype) = (format.scales(), format.sample());
        // The output pass divides in this case, and multiplying by 1/255 would round differently.
        let divides = scales == [Scale::UNIT; 4] && dtype == Sample::Float32;
        let (scales, divisor) = if divides { ([Scale::RAW; 4], 255.0) } else { (scales, 1.0) };
        let (gain, bias) =
            scales[..format.channels].iter().map(|scale| (scale.gain as f32, scale.bias as f32)).unzip();
        Self { gain, bias, divisor, dtype, layout }
    }
}
