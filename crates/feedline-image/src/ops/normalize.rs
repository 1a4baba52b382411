//! `Normalize` subtracts a mean from each channel and divides by a standard deviation.

use feedline_core::spelt;

use crate::check;
use crate::op::{Effects, Op};
use crate::pixel_format::{PixelFormat, Scale};

pub(crate) struct Normalize<'a> {
    pub mean: &'a [f64],
    pub std: &'a [f64],
}

impl Op for Normalize<'_> {
    fn effects(&self) -> Effects {
        Effects::CONVERSION
    }

    fn check(&self) -> Result<(), String> {
        let Self { mean, std } = self;
        check::require(
            !mean.is_empty() && !std.is_empty() && !std.contains(&0.0),
            format!("Normalize: needs a mean, and a std with no zero, not {mean:?} and {std:?}"),
        )
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::per_channel("Normalize", self.mean, input)?;
        check::per_channel("Normalize", self.std, input)?;
        let input_is_0_to_255 =
            input.is_converted() && input.scales()[0] == Scale::RAW && !input.mode.keeps_values();
        let expects_0_to_1 = self.mean.iter().chain(self.std).all(|&value| value <= 1.0);
        check::require(
            !(input_is_0_to_255 && expects_0_to_1),
            format!(
                "Normalize has values for the 0..1 scale, but the ToDtype before it keeps 0..255. \
                 Give that {}, or put it after Normalize",
                spelt("`scale: true`", "scale=True")
            ),
        )
    }

    fn update_format(&self, format: &mut PixelFormat) {
        // With no conversion before it, `Normalize` implies `ToTensor`.
        let mut scales = if format.is_converted() { format.scales() } else { format.unit_scales() };
        for ((scale, mean), std) in
            scales.iter_mut().zip(self.mean.iter().cycle()).zip(self.std.iter().cycle())
        {
            *scale = Scale { gain: scale.gain / std, bias: (scale.bias - mean) / std };
        }
        (format.rescaled, format.is_normalised) = (Some(scales), true);
    }
}
