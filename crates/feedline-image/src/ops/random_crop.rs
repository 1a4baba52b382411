//! `RandomCrop` pads the picture and then crops it at a random place.

use crate::error::ImageError;
use crate::geometry::Size;
use crate::kernels::border::{Padding, PaddingMode};
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::{PaddedCrop, Planner};
use crate::signature::Step;
use crate::{check, random};

pub(crate) struct RandomCrop<'a> {
    pub size: [u32; 2],
    pub padding: &'a Padding,
    pub pad_if_needed: bool,
}

impl Op for RandomCrop<'_> {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        check::size("RandomCrop", self.size)
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::fill("RandomCrop", &self.padding.fill, input)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        let (size, padding) = (Size::from(self.size), self.padding);
        planner.follow_or_crop(size, Some(padding), None, |plan, rng| {
            let sides @ [left, top, right, bottom] = padding.widths();
            plan.pad(sides, &padding.fill, padding.mode);
            let Size { width, height } = plan.size();
            let (across, down) = (size.width.saturating_sub(width), size.height.saturating_sub(height));
            if !self.pad_if_needed && across + down > 0 {
                return Err(ImageError::TooSmall { has: [width, height], needs: [size.width, size.height] });
            }
            // torchvision adds the whole shortfall to both sides.
            plan.pad([across, down, across, down], &padding.fill, padding.mode);
            let rect = random::place(size, plan.size(), rng);
            plan.crop(rect);
            Ok(PaddedCrop { sides: [left + across, top + down, right + across, bottom + down], rect })
        })?;
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        Some(Step { padding: self.padding.sides, ..Step::new("RandomCrop", &[]) }.with_output_size(self.size))
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        let Padding { sides, fill, mode } = self.padding;
        let may_pad = self.pad_if_needed || *sides != [0; 4];
        (may_pad && *mode == PaddingMode::Constant && input.changes_fill(fill)).then_some("RandomCrop")
    }
}
