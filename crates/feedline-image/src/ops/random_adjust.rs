//! The transforms that apply one colour kernel with a probability, such as `RandomSolarize` and `RandomGrayscale`.

use crate::error::ImageError;
use crate::kernels::pointwise::ColourKernel;
use crate::kernels::{enhance, tone};
use crate::op::{Effects, Op};
use crate::pixel_format::{PixelFormat, Scale};
use crate::plan::{Action, Planner};
use crate::{check, random};

#[derive(Clone, Copy)]
pub(crate) enum Adjustment {
    /// The threshold is on the scale that the picture has at this point.
    Solarize(f64),
    Posterize(u8),
    Sharpness(f64),
    Equalize,
    Autocontrast,
    Invert,
    Grayscale,
}

/// An adjustment, and its probability.
pub(crate) struct RandomAdjust(pub Adjustment, pub f64);

impl RandomAdjust {
    /// The transform's name, its kernel, and the amount for a picture on `scale`.
    fn parts(&self, scale: Scale) -> (&'static str, ColourKernel, f64) {
        match self.0 {
            // A threshold of 128 / 255 must not come back as a little more than 128.
            Adjustment::Solarize(threshold) => {
                ("RandomSolarize", tone::solarize, scale.to(Scale::RAW, threshold) - 1e-9)
            }
            Adjustment::Posterize(bits) => ("RandomPosterize", tone::posterize, bits.into()),
            Adjustment::Sharpness(factor) => ("RandomAdjustSharpness", enhance::sharpness, factor),
            Adjustment::Equalize => ("RandomEqualize", tone::equalize, 0.0),
            Adjustment::Autocontrast => ("RandomAutocontrast", tone::autocontrast, 0.0),
            Adjustment::Invert => ("RandomInvert", tone::solarize, 0.0),
            Adjustment::Grayscale => ("RandomGrayscale", enhance::saturation, 0.0),
        }
    }

    fn name(&self) -> &'static str {
        self.parts(Scale::RAW).0
    }
}

impl Op for RandomAdjust {
    fn effects(&self) -> Effects {
        Effects::COLOUR | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        match self.0 {
            Adjustment::Posterize(bits @ 9..) => {
                Err(format!("RandomPosterize: bits must be in 0..8, not {bits}"))
            }
            Adjustment::Sharpness(factor @ ..0.0) => {
                Err(format!("RandomAdjustSharpness: sharpness_factor must be 0 or more, not {factor}"))
            }
            _ => check::probability(self.name(), self.1),
        }
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::photographic(self.name(), input)
    }

    fn plan(&self, Planner { plan, colour_rng, .. }: &mut Planner) -> Result<(), ImageError> {
        if random::bernoulli(self.1, colour_rng) {
            let (_, kernel, amount) = self.parts(plan.format.scales()[0]);
            plan.push(Action::Colour(kernel, amount));
        }
        Ok(())
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        input.is_normalised.then(|| self.name())
    }
}
