//! `RandomAffine` shears, rotates, scales and shifts the picture, and keeps its size.

use feedline_order::Rng;

use crate::check;
use crate::error::ImageError;
use crate::geometry::Size;
use crate::kernels::resample::Interpolation;
use crate::kernels::warp::{Matrix, Warp};
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::Planner;
use crate::signature::Step;

pub(crate) struct RandomAffine<'a> {
    pub degrees: [f64; 2],
    pub translate: [f64; 2],
    pub scale: [f64; 2],
    pub shear: [[f64; 2]; 2],
    pub interpolation: Interpolation,
    pub center: Option<[f64; 2]>,
    pub fill: &'a [f64],
}

impl RandomAffine<'_> {
    /// The matrix undoes the steps from the last to the first: the shift, the scaling, the rotation and the two shears.
    fn draw(&self, size: Size, rng: &mut Rng) -> Matrix {
        let mut within = |[low, high]: [f64; 2]| rng.between(low, high);
        let (angle, scale) = (within(self.degrees).to_radians(), within(self.scale));
        let [slope_x, slope_y] = self.shear.map(|range| libm::tan(within(range).to_radians()));
        let [shift_x, shift_y] = [(self.translate[0], size.width), (self.translate[1], size.height)]
            .map(|(most, side)| (within([-most, most]) * side as f64).round_ties_even());
        let (sin, cos) = (libm::sin(angle) / scale, libm::cos(angle) / scale);
        let down = [slope_y * cos - sin, slope_y * sin + cos];
        let across = [cos + slope_x * down[0], sin + slope_x * down[1]];
        let [x, y] = self.center.unwrap_or(size.middle());
        [(across, x), (down, y)].map(|([a, b], fixed)| [a, b, fixed - a * (x + shift_x) - b * (y + shift_y)])
    }
}

impl Op for RandomAffine<'_> {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        check::range("RandomAffine: degrees", self.degrees, -1e6, 1e6)?;
        check::range("RandomAffine: scale", self.scale, 0.001, 1000.0)?;
        self.shear
            .into_iter()
            .try_for_each(|range| check::range("RandomAffine: shear", range, -89.0, 89.0))?;
        check::require(
            self.translate.iter().all(|share| (0.0..=1.0).contains(share)),
            format!("RandomAffine: translate must be two shares in 0..1, not {:?}", self.translate),
        )?;
        check::require(
            self.center.iter().flatten().all(|coordinate| coordinate.abs() < 1e6),
            "RandomAffine: center must be a point in or near the picture",
        )?;
        check::warp_interpolation("RandomAffine", self.interpolation)
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::fill("RandomAffine", self.fill, input)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        planner.warp_like_leader(self.center.is_some(), |plan, rng| {
            let size = plan.size();
            plan.warp(Warp::affine(self.draw(size, rng), size, self.interpolation), self.fill);
        });
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        let ranges =
            [self.degrees, self.translate, self.scale].into_iter().chain(self.shear).chain(self.center);
        Some(Step::new("RandomAffine", &ranges.flatten().collect::<Vec<_>>()))
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        input.changes_fill(self.fill).then_some("RandomAffine")
    }
}
