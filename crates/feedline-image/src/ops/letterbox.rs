//! `Letterbox` resizes the picture to fit a size, and pads both sides of its other axis.

use crate::error::ImageError;
use crate::geometry::Size;
use crate::kernels::border::PaddingMode;
use crate::kernels::resample::Filter;
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::Planner;
use crate::signature::Step;
use crate::{check, random};

pub(crate) struct Letterbox<'a> {
    pub size: [u32; 2],
    pub fill: &'a [f64],
    pub filter: Filter,
}

impl Op for Letterbox<'_> {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY
    }

    fn check(&self) -> Result<(), String> {
        check::size("Letterbox", self.size)
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::fill("Letterbox", self.fill, input)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        planner.warp_like_leader(false, |plan, _| {
            let (from, to) = (plan.size(), Size::from(self.size));
            let factor = (to.width as f64 / from.width as f64).min(to.height as f64 / from.height as f64);
            let [width, height] =
                [from.width, from.height].map(|side| random::round(side as f64 * factor).max(1));
            plan.resize(Size { width, height }, self.filter);
            let (across, down) = (to.width - width, to.height - height);
            plan.pad(
                [across / 2, down / 2, across.div_ceil(2), down.div_ceil(2)],
                self.fill,
                PaddingMode::Constant,
            );
        });
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        Some(
            Step::new("Letterbox", &[f64::from(self.size[0]) / f64::from(self.size[1])])
                .with_output_size(self.size),
        )
    }

    fn resize_filter(&self) -> Option<Filter> {
        Some(self.filter)
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        input.changes_fill(self.fill).then_some("Letterbox")
    }
}
