//! `CenterCrop` keeps the middle of the picture, and pads a smaller picture with black.

use crate::error::ImageError;
use crate::geometry::{Rect, Size};
use crate::kernels::border::PaddingMode;
use crate::op::{Effects, Op};
use crate::plan::{PaddedCrop, Planner};
use crate::signature::Step;
use crate::{check, random};

pub(crate) struct CenterCrop {
    pub size: [u32; 2],
}

impl Op for CenterCrop {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY
    }

    fn check(&self) -> Result<(), String> {
        check::size("CenterCrop", self.size)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        let size = Size::from(self.size);
        let crop = planner.follow_or_crop(size, None, None, |plan, _| {
            let picture = plan.size();
            let kept = Size { width: size.width.min(picture.width), height: size.height.min(picture.height) };
            let margin = |excess: usize| random::round(excess as f64 / 2.0);
            let (x, y) = (margin(picture.width - kept.width), margin(picture.height - kept.height));
            plan.crop(Rect { x, y, size: kept });
            let (across, down) = (size.width - kept.width, size.height - kept.height);
            let sides = [across / 2, down / 2, across.div_ceil(2), down.div_ceil(2)];
            plan.pad(sides, &[0.0], PaddingMode::Constant);
            Ok(PaddedCrop { sides, rect: Rect { x, y, size } })
        })?;
        let plan = &mut planner.plan;
        plan.pads_before_normalising |= crop.sides != [0; 4] && plan.format.scales()[0].bias != 0.0;
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        Some(Step::new("CenterCrop", &[]).with_output_size(self.size))
    }
}
