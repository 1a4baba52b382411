//! `RandomApply` applies a list of transforms with a probability.

use feedline_core::spelt;

use crate::error::ImageError;
use crate::op::{Effects, Op, signatures};
use crate::pixel_format::PixelFormat;
use crate::plan::Planner;
use crate::signature::Step;
use crate::{check, random};

pub(crate) struct RandomApply<'a, T> {
    pub transforms: &'a [T],
    pub p: f64,
}

/// Checks `transforms` that the one called `name` applies to only some pictures.
pub(super) fn check_optional(name: &str, transforms: &[impl Op]) -> Result<(), String> {
    check::require(
        !transforms.iter().any(|transform| transform.effects().contains(Effects::CONVERSION)),
        format!("{name}: ToTensor, ToDtype and Normalize hold for a whole batch. Put them outside it"),
    )?;
    transforms.iter().try_for_each(Op::check)
}

pub(super) fn check_optional_input(
    name: &str,
    transforms: &[impl Op],
    input: &PixelFormat,
) -> Result<(), String> {
    transforms.iter().try_for_each(|transform| {
        let mut output = *input;
        transform.update_format(&mut output);
        check::require(
            output.channels == input.channels,
            format!(
                "{name}: its Grayscale would give some images {} channels and the rest {}. Use {}",
                output.channels,
                input.channels,
                spelt("`channels: 3` with `Mode::Rgb`", "Grayscale(3) with mode=\"RGB\"")
            ),
        )?;
        transform.check_input(input)
    })
}

impl<T: Op> Op for RandomApply<'_, T> {
    fn effects(&self) -> Effects {
        self.transforms.iter().map(T::effects).collect::<Effects>() | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        check::probability("RandomApply", self.p)?;
        check_optional("RandomApply", self.transforms)
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check_optional_input("RandomApply", self.transforms, input)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        let is_geometric = self.effects().contains(Effects::GEOMETRY);
        let rng = if is_geometric { &mut planner.geometry_rng } else { &mut planner.colour_rng };
        if random::bernoulli(self.p, rng) {
            self.transforms.iter().try_for_each(|transform| transform.plan(planner))?;
        }
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        let inner = signatures(self.transforms);
        (!inner.is_empty()).then(|| Step { inner, ..Step::new("RandomApply", &[self.p]) })
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        self.transforms.iter().find_map(|transform| transform.differs_on_raw_pixels(input))
    }
}
