//! `RandomErasing` overwrites a random rectangle with a value or with noise.

use feedline_order::Rng;

use crate::error::ImageError;
use crate::geometry::{Rect, Size};
use crate::kernels::pointwise::Paint;
use crate::op::{Effects, Op};
use crate::pixel_format::{PixelFormat, Scale};
use crate::plan::{Action, Patch, Planner};
use crate::{check, random};

pub(crate) struct RandomErasing<'a> {
    pub p: f64,
    pub scale: [f64; 2],
    pub ratio: [f64; 2],
    /// On the scale that the picture has at this point. `None` means noise.
    pub value: Option<&'a [f64]>,
}

impl RandomErasing<'_> {
    /// Tries ten times to draw a rectangle that is both narrower and shorter than the picture.
    fn draw_area(&self, picture: Size, rng: &mut Rng) -> Option<Rect> {
        (0..10).find_map(|_| {
            let (height, width) = random::sides(picture, self.scale, self.ratio, rng);
            let fits = width < picture.width && height < picture.height;
            fits.then(|| random::place(Size { width, height }, picture, rng))
        })
    }
}

impl Op for RandomErasing<'_> {
    fn effects(&self) -> Effects {
        Effects::ERASING | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        check::probability("RandomErasing", self.p)?;
        check::scale_and_ratio("RandomErasing", self.scale, self.ratio)?;
        check::range("RandomErasing: scale", self.scale, 0.0, 1.0)
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        match self.value {
            Some(value) => check::per_channel("RandomErasing", value, input),
            None => check::photographic("RandomErasing with noise", input),
        }
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        let Planner { plan, colour_rng: rng, kernels_are_done, .. } = planner;
        if !random::bernoulli(self.p, rng) {
            return Ok(());
        }
        let Some(area) = self.draw_area(plan.size(), rng) else { return Ok(()) };
        let noise_seed = self.value.is_none().then(|| rng.bits());
        let value = [0, 1, 2, 3].map(|channel| self.value.map_or(0.0, |value| value[channel % value.len()]));
        let (scales, channels) = (plan.format.scales(), plan.format.channels);

        // After a conversion the value may match no raw pixel, so it goes straight into the output if it can.
        if plan.format.is_converted() && *kernels_are_done {
            plan.patches.push(Patch { area, value, noise_seed, scales });
            return Ok(());
        }
        let raw = [0, 1, 2, 3].map(|channel| scales[channel].to(Scale::RAW, value[channel]));
        let fill = plan.prepare_fill(&raw[..channels]);
        if noise_seed.is_some() && channels > 1 {
            plan.push(Action::ExpandGrey);
        }
        plan.apply_pending_flips();
        plan.push(Action::Paint(Paint { area, fill, noise_seed }));
        Ok(())
    }
}
