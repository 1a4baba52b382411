//! `Pad` adds a border.

use crate::check;
use crate::error::ImageError;
use crate::kernels::border::{Padding, PaddingMode};
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::{PaddedCrop, Planner};
use crate::signature::Step;

pub(crate) struct Pad<'a>(pub &'a Padding);

impl Op for Pad<'_> {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::fill("Pad", &self.0.fill, input)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        let (padding, sides) = (self.0, self.0.widths());
        let size = planner.plan.size().padded(sides);
        planner.follow_or_crop(size, Some(padding), None, |plan, _| {
            plan.pad(sides, &padding.fill, padding.mode);
            Ok(PaddedCrop { sides, rect: size.whole() })
        })?;
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        Some(Step { padding: self.0.sides, ..Step::new("Pad", &[]) })
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        let Padding { sides, fill, mode } = self.0;
        (*sides != [0; 4] && *mode == PaddingMode::Constant && input.changes_fill(fill)).then_some("Pad")
    }
}
