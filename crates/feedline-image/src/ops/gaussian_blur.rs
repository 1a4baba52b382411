//! `GaussianBlur` blurs with a random standard deviation.

use crate::check;
use crate::error::ImageError;
use crate::kernels::blur::Blur;
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::{Action, Planner};

const LARGEST_KERNEL: u32 = 9999;

pub(crate) struct GaussianBlur {
    pub size: [u32; 2],
    pub sigma: [f64; 2],
}

impl Op for GaussianBlur {
    fn effects(&self) -> Effects {
        Effects::COLOUR | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        check::require(
            self.size.iter().all(|&side| side % 2 == 1 && side <= LARGEST_KERNEL),
            format!(
                "GaussianBlur: kernel_size must be odd and at most {LARGEST_KERNEL}, not {:?}",
                self.size
            ),
        )?;
        check::range("GaussianBlur: sigma", self.sigma, 1e-6, f64::MAX)
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::photographic("GaussianBlur", input)
    }

    fn plan(&self, Planner { plan, colour_rng, .. }: &mut Planner) -> Result<(), ImageError> {
        plan.push(Action::Blur(Blur {
            size: self.size,
            sigma: colour_rng.between(self.sigma[0], self.sigma[1]),
        }));
        Ok(())
    }
}
