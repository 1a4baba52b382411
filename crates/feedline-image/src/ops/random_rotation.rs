//! `RandomRotation` rotates the picture counter-clockwise by a random angle.

use crate::check;
use crate::error::ImageError;
use crate::geometry::Size;
use crate::kernels::resample::Interpolation;
use crate::kernels::warp::{Matrix, Warp, rotation};
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::Planner;
use crate::signature::Step;

pub(crate) struct RandomRotation<'a> {
    pub degrees: [f64; 2],
    pub interpolation: Interpolation,
    pub expand: bool,
    pub center: Option<[f64; 2]>,
    pub fill: &'a [f64],
}

impl RandomRotation<'_> {
    /// The matrix that rotates a picture of size `from`, and the size of the result. Both are as in Pillow.
    fn rotation(&self, from: Size, degrees: f64) -> (Matrix, Size) {
        let (width, height) = (from.width as f64, from.height as f64);
        let mut matrix = rotation(degrees, self.center.unwrap_or(from.middle()));
        let cos = matrix[0][0];
        if !self.expand {
            return (matrix, from);
        }
        let [across, down] = matrix.map(|[a, b, c]| {
            let corners = [c, a * width + c, b * height + c, a * width + b * height + c];
            let [low, high] = [f64::min, f64::max].map(|pick| corners.into_iter().fold(c, pick));
            if cos == 0.0 && self.center.is_none() { high - low } else { high.ceil() - low.floor() }
        });
        for [a, b, c] in &mut matrix {
            *c -= *a * (across - width) / 2.0 + *b * (down - height) / 2.0;
        }
        (matrix, Size { width: (across as usize).max(1), height: (down as usize).max(1) })
    }
}

impl Op for RandomRotation<'_> {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        check::range("RandomRotation: degrees", self.degrees, -1e6, 1e6)?;
        check::require(
            self.center.iter().flatten().all(|coordinate| coordinate.abs() < 1e9),
            "RandomRotation: center must be a point in or near the picture",
        )?;
        check::warp_interpolation("RandomRotation", self.interpolation)
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::fill("RandomRotation", self.fill, input)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        planner.warp_like_leader(self.center.is_some(), |plan, rng| {
            let (matrix, size) = self.rotation(plan.size(), rng.between(self.degrees[0], self.degrees[1]));
            plan.warp(Warp::affine(matrix, size, self.interpolation), self.fill);
        });
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        let mut step = Step::new("RandomRotation", &[self.degrees[0], self.degrees[1], self.expand.into()]);
        step.arguments.extend(self.center.iter().flatten());
        Some(step)
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        input.changes_fill(self.fill).then_some("RandomRotation")
    }
}
