//! `RandomPerspective` moves each corner of the picture inwards by a random distance.

use feedline_order::Rng;

use crate::error::ImageError;
use crate::geometry::Size;
use crate::kernels::resample::Interpolation;
use crate::kernels::warp::Warp;
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::Planner;
use crate::signature::Step;
use crate::{check, random};

pub(crate) struct RandomPerspective<'a> {
    pub distortion_scale: f64,
    pub p: f64,
    pub interpolation: Interpolation,
    pub fill: &'a [f64],
}

/// A point, or a line, in homogeneous coordinates.
type Vector = [f64; 3];

fn cross([a, b, c]: Vector, [x, y, z]: Vector) -> Vector {
    [b * z - c * y, c * x - a * z, a * y - b * x]
}

fn dot(one: Vector, other: Vector) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}

impl RandomPerspective<'_> {
    /// `None` if the corners fall into a line, as those of a tiny picture may.
    fn draw(&self, size: Size, rng: &mut Rng) -> Option<Warp> {
        let mut edge = |side: usize, is_far: bool| {
            let inset = rng.between(0.0, (self.distortion_scale * (side / 2) as f64).floor() + 1.0).floor();
            if is_far { side as f64 - 1.0 - inset } else { inset }
        };
        let [top_left, top_right, bottom_right, bottom_left] =
            [(false, false), (true, false), (true, true), (false, true)]
                .map(|(right, bottom)| [edge(size.width, right), edge(size.height, bottom), 1.0]);
        // The source's x is 0 along the new left edge, and its y along the new top. With the diagonal that avoids their
        // corner, these lines are scaled to agree at the opposite one.
        let lines = [cross(top_left, bottom_left), cross(top_left, top_right), cross(top_right, bottom_left)];
        let [left, top, diagonal] = lines.map(|line| line.map(|part| part / dot(line, bottom_right)));
        let divisor: Vector = std::array::from_fn(|at| left[at] + top[at] - diagonal[at]);
        let matrix = [(left, size.width), (top, size.height)]
            .map(|(line, side)| line.map(|part| part * (side - 1) as f64));
        let is_finite = divisor.iter().all(|part| part.is_finite());
        is_finite.then_some(Warp { divisor: Some(divisor), ..Warp::affine(matrix, size, self.interpolation) })
    }
}

impl Op for RandomPerspective<'_> {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        check::require(
            (0.0..=1.0).contains(&self.distortion_scale),
            format!("RandomPerspective: distortion_scale must be in 0..1, not {}", self.distortion_scale),
        )?;
        check::probability("RandomPerspective", self.p)?;
        check::warp_interpolation("RandomPerspective", self.interpolation)
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::fill("RandomPerspective", self.fill, input)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        planner.warp_like_leader(false, |plan, rng| {
            if random::bernoulli(self.p, rng)
                && let Some(warp) = self.draw(plan.size(), rng)
            {
                plan.warp(warp, self.fill);
            }
        });
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        Some(Step::new("RandomPerspective", &[self.distortion_scale, self.p]))
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        input.changes_fill(self.fill).then_some("RandomPerspective")
    }
}
