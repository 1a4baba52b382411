//! What a picture's pixels hold, and how they are laid out in a batch.

use feedline_core::DType;
use serde::{Deserialize, Serialize};

/// The channels of the output, under Pillow's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Mode {
    #[default]
    Rgb,
    Rgba,
    /// Grey.
    L,
    /// The stored numbers of a one-channel picture, such as a mask's palette indices, as uint8.
    P,
    /// The stored numbers of a one-channel picture, as uint16.
    #[serde(rename = "I;16")]
    I16,
    /// The stored numbers of a one-channel picture, as int32.
    I,
    /// The stored numbers of a one-channel picture, as float32.
    F,
}

impl Mode {
    pub fn channels(self) -> usize {
        match self {
            Self::Rgb => 3,
            Self::Rgba => 4,
            _ => 1,
        }
    }

    /// Whether pixels are data, such as class indices or depths, rather than colours.
    #[doc(hidden)]
    pub fn keeps_values(self) -> bool {
        !matches!(self, Self::Rgb | Self::Rgba | Self::L)
    }

    /// Whether a canvas holds one `f32` for each pixel.
    pub(crate) fn has_float_canvas(self) -> bool {
        self.keeps_values() && self != Self::P
    }

    /// The canvas's bytes per pixel. `grey` says that the stored picture has no colour.
    pub(crate) fn depth(self, grey: bool) -> usize {
        if matches!(self, Self::L | Self::P) || (self == Self::Rgb && grey) { 1 } else { 4 }
    }

    pub(crate) fn sample(self) -> Sample {
        match self {
            Self::I16 => Sample::UInt16,
            Self::I => Sample::Int32,
            Self::F => Sample::Float32,
            _ => Sample::UInt8,
        }
    }

    /// Whether a pixel of this mode can be exactly `value`.
    pub(crate) fn holds(self, value: f64) -> bool {
        let within = |low: f64, high: f64| value.fract() == 0.0 && (low..=high).contains(&value);
        match self {
            Self::F => true,
            Self::I => within(-16_777_216.0, 16_777_216.0),
            Self::I16 => within(0.0, 65535.0),
            _ => within(0.0, 255.0),
        }
    }
}

/// The order of an output picture's axes: channels, height and width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Layout {
    #[default]
    Chw,
    Hwc,
}

/// The type of each value of an output picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sample {
    UInt8,
    UInt16,
    Int32,
    Int64,
    Float16,
    Float32,
    BFloat16,
}

impl Sample {
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::Float16 | Self::Float32 | Self::BFloat16)
    }
}

impl From<Sample> for DType {
    fn from(sample: Sample) -> Self {
        match sample {
            Sample::UInt8 => Self::UInt8,
            Sample::UInt16 => Self::UInt16,
            Sample::Int32 => Self::Int32,
            Sample::Int64 => Self::Int64,
            Sample::Float16 => Self::Float16,
            Sample::Float32 => Self::Float32,
            Sample::BFloat16 => Self::BFloat16,
        }
    }
}
