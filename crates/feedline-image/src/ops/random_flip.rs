//! `RandomHorizontalFlip` and `RandomVerticalFlip` mirror the picture with a probability.

use crate::error::ImageError;
use crate::op::{Effects, Op};
use crate::plan::Planner;
use crate::signature::Step;
use crate::{check, random};

pub(crate) struct RandomFlip {
    pub p: f64,
    pub is_vertical: bool,
}

impl RandomFlip {
    fn name(&self) -> &'static str {
        if self.is_vertical { "RandomVerticalFlip" } else { "RandomHorizontalFlip" }
    }
}

impl Op for RandomFlip {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        check::probability(self.name(), self.p)
    }

    fn plan(&self, Planner { plan, geometry_rng, .. }: &mut Planner) -> Result<(), ImageError> {
        if random::bernoulli(self.p, geometry_rng) {
            plan.flip(self.is_vertical);
        }
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        Some(Step::new(self.name(), &[self.p]))
    }
}
