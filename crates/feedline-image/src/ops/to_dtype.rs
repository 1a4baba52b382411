//! `ToDtype` and `ToTensor` set the type of the output, and can rescale it to 0..1.

use feedline_core::spelt;

use crate::check;
use crate::mode::Sample;
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;

pub(crate) struct ToTensor;

impl Op for ToTensor {
    fn effects(&self) -> Effects {
        Effects::CONVERSION
    }

    fn update_format(&self, format: &mut PixelFormat) {
        format.rescaled = format.rescaled.or(Some(format.unit_scales()));
    }
}

pub(crate) struct ToDtype {
    pub dtype: Sample,
    pub scale: bool,
}

impl Op for ToDtype {
    fn effects(&self) -> Effects {
        Effects::CONVERSION
    }

    fn check(&self) -> Result<(), String> {
        let problem =
            format!("ToDtype: {} needs a floating-point type", spelt("`scale: true`", "scale=True"));
        check::require(self.dtype.is_float() || !self.scale, problem)
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        // The integer types are declared from the narrowest to the widest.
        let is_narrower = (self.dtype as u8) < input.mode.sample() as u8;
        let loses_values = !self.dtype.is_float() && (input.sample().is_float() || is_narrower);
        check::require(!loses_values, "ToDtype: that type would lose values. Choose a wider one, or a float")
    }

    fn update_format(&self, format: &mut PixelFormat) {
        format.cast = Some(self.dtype);
        if self.scale {
            ToTensor.update_format(format);
        }
    }
}
