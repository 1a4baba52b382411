//! The scale of the output: `ToTensor`, `ToDtype` and `Normalize`, folded into one step.

use serde::Serialize;

use crate::{Layout, Mode, Pipeline, Sample, Transform};

/// A channel's output is `level * gain + bias`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tone {
    pub gain: f64,
    pub bias: f64,
}

impl Tone {
    pub const SAME: Self = Self { gain: 1.0, bias: 0.0 };
    pub const UNIT: Self = Self { gain: 1.0 / 255.0, bias: 0.0 };

    /// What `transforms` make of `channel`.
    pub fn of(transforms: &[Transform], mode: Mode, channel: usize) -> Self {
        let unit = if mode.keeps_values() { Self::SAME } else { Self::UNIT };
        // Without a cast before it, `Normalize` takes the 0..1 scale.
        let (mut scaled, mut assumed) = (None, unit);
        for transform in transforms {
            match transform {
                Transform::ToTensor | Transform::ToDtype { scale: true, .. } => {
                    scaled = scaled.or(Some(unit));
                }
                Transform::ToDtype { .. } => assumed = Self::SAME,
                Transform::Normalize { mean, std } => {
                    let Self { gain, bias } = scaled.unwrap_or(assumed);
                    let (mean, std) = (mean[channel % mean.len()], std[channel % std.len()]);
                    scaled = Some(Self { gain: gain / std, bias: (bias - mean) / std });
                }
                _ => {}
            }
        }
        scaled.unwrap_or(Self::SAME)
    }

    /// What `value` on this scale is on `other`. It is exact where the two are the same.
    pub fn to(self, other: Self, value: f64) -> f64 {
        let ratio = other.gain / self.gain;
        value * ratio + (other.bias - self.bias * ratio)
    }
}

/// The last pass's arithmetic, for another processor to do: `(level * gain + bias) / divisor` in `f32`, cast to `dtype`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Toning {
    /// One for each channel, as is `bias`.
    gain: Vec<f32>,
    bias: Vec<f32>,
    divisor: f32,
    dtype: Sample,
    layout: Layout,
}

impl Toning {
    pub(crate) fn of(pipeline: &Pipeline) -> Self {
        let (tones, dtype) = (pipeline.tones(), pipeline.sample());
        let divides = tones == [Tone::UNIT; 4] && dtype == Sample::Float32;
        let (tones, divisor) = if divides { ([Tone::SAME; 4], 255.0) } else { (tones, 1.0) };
        let (gain, bias) =
            tones[..pipeline.channels()].iter().map(|tone| (tone.gain as f32, tone.bias as f32)).unzip();
        Self { gain, bias, divisor, dtype, layout: pipeline.layout }
    }
}

impl Pipeline {
    pub(crate) fn tones(&self) -> [Tone; 4] {
        [0, 1, 2, 3].map(|channel| Tone::of(&self.transforms, self.mode, channel))
    }
}

pub(crate) fn is_tonal(transform: &Transform) -> bool {
    matches!(transform, Transform::ToTensor | Transform::ToDtype { .. } | Transform::Normalize { .. })
}

/// The type that `transforms` leave a picture of `mode` in.
pub(crate) fn sample(transforms: &[Transform], mode: Mode) -> Sample {
    let (mut cast, mut scaled) = (None, false);
    for transform in transforms.iter().filter(|transform| is_tonal(transform)) {
        match transform {
            Transform::ToDtype { dtype, .. } => cast = Some(*dtype),
            _ => scaled = true,
        }
    }
    match cast {
        Some(dtype) if dtype.is_float() || !scaled => dtype,
        _ if scaled => Sample::Float32,
        _ => mode.sample(),
    }
}
