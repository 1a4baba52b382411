//! `RandomChoice` applies one of several lists of transforms.

use super::random_apply::{check_optional, check_optional_input};
use crate::check;
use crate::error::ImageError;
use crate::kernels::resample::Filter;
use crate::op::{Effects, Op, signatures};
use crate::pixel_format::PixelFormat;
use crate::plan::Planner;
use crate::signature::Step;

pub(crate) struct RandomChoice<'a, T> {
    pub choices: &'a [Vec<T>],
    pub weights: &'a [f64],
}

impl<T: Op> Op for RandomChoice<'_, T> {
    fn effects(&self) -> Effects {
        self.choices.iter().flatten().map(T::effects).collect::<Effects>() | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        let total: f64 = self.weights.iter().sum();
        check::require(
            self.weights.len() == self.choices.len()
                && total.is_normal()
                && self.weights.iter().all(|&weight| weight >= 0.0),
            "RandomChoice: give at least one transform, and for each a p from 0 up, not all of them 0",
        )?;
        self.choices.iter().try_for_each(|transforms| check_optional("RandomChoice", transforms))
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        self.choices.iter().try_for_each(|transforms| check_optional_input("RandomChoice", transforms, input))
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        let is_geometric = self.effects().contains(Effects::GEOMETRY);
        let rng = if is_geometric { &mut planner.geometry_rng } else { &mut planner.colour_rng };
        self.choices[rng.weighted(self.weights)].iter().try_for_each(|transform| transform.plan(planner))
    }

    fn signature(&self) -> Option<Step> {
        let choice =
            |transforms: &Vec<T>| Step { inner: signatures(transforms), ..Step::new("Compose", &[]) };
        let inner = self.choices.iter().map(choice).collect();
        self.effects()
            .contains(Effects::GEOMETRY)
            .then(|| Step { inner, ..Step::new("RandomChoice", self.weights) })
    }

    fn resize_filter(&self) -> Option<Filter> {
        self.choices.iter().flatten().find_map(T::resize_filter)
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        self.choices.iter().flatten().find_map(|transform| transform.differs_on_raw_pixels(input))
    }
}
