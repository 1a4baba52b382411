//! `RandomResizedCrop` crops a random area at a random aspect ratio, and resizes it.

use feedline_order::Rng;

use crate::error::ImageError;
use crate::geometry::{Rect, Size};
use crate::kernels::resample::Filter;
use crate::op::{Effects, Op};
use crate::plan::{PaddedCrop, Planner};
use crate::signature::Step;
use crate::{check, random};

pub(crate) struct RandomResizedCrop {
    pub size: [u32; 2],
    pub scale: [f64; 2],
    pub ratio: [f64; 2],
    pub filter: Filter,
}

impl RandomResizedCrop {
    /// Tries ten times to draw a crop that fits, and then falls back on the largest central one within `ratio`.
    fn draw_crop(&self, picture: Size, rng: &mut Rng) -> Rect {
        for _ in 0..10 {
            let (width, height) = random::sides(picture, self.scale, self.ratio, rng);
            if (1..=picture.width).contains(&width) && (1..=picture.height).contains(&height) {
                return random::place(Size { width, height }, picture, rng);
            }
        }
        let [min_ratio, max_ratio] = self.ratio;
        let (width, height, mut size) = (picture.width as f64, picture.height as f64, picture);
        if width / height < min_ratio {
            size.height = random::round(width / min_ratio).clamp(1, picture.height);
        } else if width / height > max_ratio {
            size.width = random::round(height * max_ratio).clamp(1, picture.width);
        }
        Rect { x: (picture.width - size.width) / 2, y: (picture.height - size.height) / 2, size }
    }
}

impl Op for RandomResizedCrop {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        check::size("RandomResizedCrop", self.size)?;
        check::scale_and_ratio("RandomResizedCrop", self.scale, self.ratio)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        let size = Size::from(self.size);
        planner.follow_or_crop(size, None, Some(self.filter), |plan, rng| {
            let rect = self.draw_crop(plan.size(), rng);
            plan.crop(rect);
            plan.resize(size, self.filter);
            Ok(PaddedCrop { sides: [0; 4], rect })
        })?;
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        Some(
            Step::new("RandomResizedCrop", [self.scale, self.ratio].as_flattened())
                .with_output_size(self.size),
        )
    }

    fn resize_filter(&self) -> Option<Filter> {
        Some(self.filter)
    }
}
