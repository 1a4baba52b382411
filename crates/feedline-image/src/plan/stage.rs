//! One stage of a plan: a crop, which is free, and at most one pass over the pixels.

use crate::canvas::Canvas;
use crate::error::ImageError;
use crate::geometry::{Rect, Size};
use crate::kernels::blur::Blur;
use crate::kernels::border::Border;
use crate::kernels::pointwise::{self, ColourKernel, Paint};
use crate::kernels::resample::{Resample, Resizer};
use crate::kernels::warp::Warp;
use crate::mode::Mode;

#[derive(Clone, Copy, Debug)]
pub(super) struct Stage {
    /// The part of the previous stage's output that this stage works on.
    pub crop: Rect,
    pub action: Option<Action>,
}

impl Stage {
    pub fn output_size(&self) -> Size {
        match self.action {
            Some(Action::Resample(resample)) => resample.window.size,
            Some(Action::Border(border)) => border.size,
            Some(Action::Warp(warp)) => warp.size,
            _ => self.crop.size,
        }
    }

    /// The pixels of its input that this stage reads.
    pub fn input_rect(&self) -> Rect {
        match self.action {
            Some(Action::Resample(resample)) => self.crop.sub(resample.input_rect()),
            _ => self.crop,
        }
    }
}

/// A pass over pixels.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Resample(Resample),
    Border(Border),
    Warp(Warp),
    Blur(Blur),
    Paint(Paint),
    Mirror {
        x: bool,
        y: bool,
    },
    ExpandGrey,
    /// A transform's own kernel, and the amount to pass to it.
    Colour(ColourKernel, f64),
}

impl Action {
    /// Fills `out`, which must have been reserved, from `rect` of `source`.
    pub fn apply(
        self,
        resizer: &mut Resizer,
        source: &Canvas,
        rect: Rect,
        mode: Mode,
        out: &mut Canvas,
    ) -> Result<(), ImageError> {
        match self {
            Self::Resample(resample) => resample.apply(resizer, source, rect, mode, out)?,
            Self::Border(border) => border.apply(source, rect, out),
            Self::Warp(warp) => warp.apply(source, rect, mode, out),
            Self::Blur(blur) => blur.apply(source, rect, out),
            Self::Paint(paint) => paint.apply(source, rect, out),
            Self::Mirror { x, y } => pointwise::mirror(source, rect, x, y, out),
            Self::ExpandGrey => pointwise::expand_grey(source, rect, out),
            Self::Colour(kernel, amount) => kernel(source, rect, amount, out),
        }
        Ok(())
    }
}
