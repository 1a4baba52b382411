//! What all the policies share: their checks, and their place among the other transforms.

use feedline_order::Rng;

use super::operation::Warping;
use crate::check;
use crate::error::ImageError;
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::{Plan, Planner};
use crate::signature::Step;

/// A policy's own way to choose operations.
pub(crate) trait Draws {
    const NAME: &'static str;

    /// The arguments that the draws depend on.
    fn arguments(&self) -> Vec<f64>;

    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    fn plan(&self, warping: Warping, plan: &mut Plan, rng: &mut Rng);
}

pub(crate) struct Policy<'a, D>(pub D, pub Warping<'a>);

/// 1 or -1.
pub(super) fn sign(rng: &mut Rng) -> f64 {
    2.0 * rng.below(2) as f64 - 1.0
}

impl<D: Draws> Op for Policy<'_, D> {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY | Effects::COLOUR | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        check::warp_interpolation(D::NAME, self.1.interpolation)?;
        self.0.check().map_err(|problem| format!("{}: {problem}", D::NAME))
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::photographic(D::NAME, input)?;
        check::fill(D::NAME, self.1.fill, input)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        planner.warp_like_leader(false, |plan, rng| self.0.plan(self.1, plan, rng));
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        Some(Step::new(D::NAME, &self.0.arguments()))
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        (input.is_normalised || input.changes_fill(self.1.fill)).then_some(D::NAME)
    }
}
