//! `Grayscale` converts to one grey channel, or to three equal ones.

use feedline_core::spelt;

use crate::canvas::{Canvas, luma};
use crate::check;
use crate::error::ImageError;
use crate::geometry::Rect;
use crate::kernels::pointwise::{copy, map};
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::{Action, Planner};

pub(crate) struct Grayscale {
    pub channels: u8,
}

impl Op for Grayscale {
    fn effects(&self) -> Effects {
        Effects::COLOUR
    }

    fn check(&self) -> Result<(), String> {
        let (argument, channels) = (spelt("channels", "num_output_channels"), self.channels);
        check::require(
            matches!(channels, 1 | 3),
            format!("Grayscale: {argument} must be 1 or 3, not {channels}"),
        )
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::photographic("Grayscale", input)
    }

    fn update_format(&self, format: &mut PixelFormat) {
        format.channels = self.channels.into();
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        planner.plan.push(Action::Colour(to_grey, 0.0));
        Ok(())
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        let scales = input.scales();
        (scales != [scales[0]; 4]).then_some("Grayscale")
    }
}

/// Leaves one byte per pixel. The output pass repeats it if three channels are wanted.
fn to_grey(source: &Canvas, rect: Rect, _amount: f64, out: &mut Canvas) {
    match source.depth {
        1 => copy(source, rect, out),
        _ => map(source, rect, out, |pixel| [luma(pixel)]),
    }
}
