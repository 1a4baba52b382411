//! The operations that the policies draw from, and the work that each adds to a plan.

use crate::kernels::pointwise::ColourKernel;
use crate::kernels::resample::Interpolation;
use crate::kernels::warp::{Warp, rotation};
use crate::kernels::{enhance, tone};
use crate::plan::{Action, Plan};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Color,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    SolarizeAdd,
    AutoContrast,
    Equalize,
    Invert,
}

/// How the operations that move pixels sample them, and what shows where there are none.
#[derive(Clone, Copy)]
pub(crate) struct Warping<'a> {
    pub interpolation: Interpolation,
    pub fill: &'a [f64],
}

impl Operation {
    /// `amount` is a slope, pixels, degrees counter-clockwise, a factor, bits or a level.
    pub fn plan(self, amount: f64, Warping { interpolation, fill }: Warping, plan: &mut Plan) {
        let size = plan.size();
        let mut warp = |matrix| plan.warp(Warp::affine(matrix, size, interpolation), fill);
        let (kernel, amount): (ColourKernel, _) = match self {
            Self::Identity => return,
            Self::ShearX => return warp([[1.0, amount, 0.0], [0.0, 1.0, 0.0]]),
            Self::ShearY => return warp([[1.0, 0.0, 0.0], [amount, 1.0, 0.0]]),
            Self::TranslateX => return warp([[1.0, 0.0, amount], [0.0, 1.0, 0.0]]),
            Self::TranslateY => return warp([[1.0, 0.0, 0.0], [0.0, 1.0, amount]]),
            Self::Rotate => return warp(rotation(amount, size.middle())),
            Self::Brightness => (enhance::brightness, amount),
            Self::Color => (enhance::saturation, amount),
            Self::Contrast => (enhance::contrast, amount),
            Self::Sharpness => (enhance::sharpness, amount),
            Self::Posterize => (tone::posterize, amount),
            Self::Solarize => (tone::solarize, amount),
            Self::SolarizeAdd => (tone::solarize_add, amount),
            Self::AutoContrast => (tone::autocontrast, 0.0),
            Self::Equalize => (tone::equalize, 0.0),
            Self::Invert => (tone::solarize, 0.0),
        };
        plan.push(Action::Colour(kernel, amount));
    }
}
