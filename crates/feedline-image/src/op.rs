//! The trait that each transform in `ops/` implements.

use crate::error::ImageError;
use crate::kernels::resample::Filter;
use crate::pixel_format::PixelFormat;
use crate::plan::Planner;
use crate::signature::Step;

bitflags::bitflags! {
    /// The kinds of change that a transform makes.
    #[derive(Clone, Copy)]
    pub(crate) struct Effects: u8 {
        /// Moves pixels, as a crop, a border, a resize, a flip or a rotation does.
        const GEOMETRY = 1;
        /// Computes new colours from the old ones.
        const COLOUR = 1 << 1;
        /// Overwrites pixels with values that need not be raw pixel values.
        const ERASING = 1 << 2;
        /// Changes the type or the scale of the output.
        const CONVERSION = 1 << 3;
        /// Draws random numbers.
        const RANDOM = 1 << 4;
        /// Looks at the boxes of the picture's objects.
        const NEEDS_BOXES = 1 << 5;
    }
}

/// A transform's behaviour. The methods after the two checks may assume that both have passed.
pub(crate) trait Op {
    fn effects(&self) -> Effects;

    /// Checks the arguments on their own.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// Checks the arguments against the picture that the transform receives.
    fn check_input(&self, _input: &PixelFormat) -> Result<(), String> {
        Ok(())
    }

    /// Records any change to the picture's channels, type or scale.
    fn update_format(&self, _format: &mut PixelFormat) {}

    /// Makes the random draws for one picture, and adds the resulting work to its plan.
    fn plan(&self, _planner: &mut Planner) -> Result<(), ImageError> {
        Ok(())
    }

    /// The arguments that decide where pixels move. Every transform with [`Effects::GEOMETRY`] has them.
    fn signature(&self) -> Option<Step> {
        None
    }

    /// The filter that the transform resizes with, if it resizes.
    fn resize_filter(&self) -> Option<Filter> {
        None
    }

    /// The transform's name, if its result on raw pixels differs from torchvision's on the scales of `input`.
    fn differs_on_raw_pixels(&self, _input: &PixelFormat) -> Option<&'static str> {
        None
    }
}

/// The signatures of those of `ops` that move pixels.
pub(crate) fn signatures(ops: &[impl Op]) -> Vec<Step> {
    ops.iter()
        .filter_map(|op| Some(Step { is_random: op.effects().contains(Effects::RANDOM), ..op.signature()? }))
        .collect()
}
