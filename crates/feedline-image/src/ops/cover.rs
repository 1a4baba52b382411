//! `Cover` resizes the picture until it covers a size, and crops the excess. It fits a picture to its aspect bucket.

use crate::error::ImageError;
use crate::geometry::{Rect, Size};
use crate::kernels::resample::Filter;
use crate::op::{Effects, Op};
use crate::plan::Planner;
use crate::signature::Step;
use crate::{check, random};

pub(crate) struct Cover {
    pub size: [u32; 2],
    pub is_random: bool,
    pub filter: Filter,
}

impl Op for Cover {
    fn effects(&self) -> Effects {
        if self.is_random { Effects::GEOMETRY | Effects::RANDOM } else { Effects::GEOMETRY }
    }

    fn check(&self) -> Result<(), String> {
        check::size("AspectBuckets", self.size)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        planner.warp_like_leader(false, |plan, rng| {
            let (from, size) = (plan.size(), Size::from(self.size));
            let factor = (size.width as f64 / from.width as f64).max(size.height as f64 / from.height as f64);
            let [width, height] = [from.width, from.height].map(|side| random::round(side as f64 * factor));
            plan.resize(Size { width, height }, self.filter);
            let middle = Rect { x: (width - size.width) / 2, y: (height - size.height) / 2, size };
            plan.crop(if self.is_random { random::place(size, plan.size(), rng) } else { middle });
        });
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        Some(Step::new("Cover", &[]).with_output_size(self.size))
    }

    fn resize_filter(&self) -> Option<Filter> {
        Some(self.filter)
    }
}
