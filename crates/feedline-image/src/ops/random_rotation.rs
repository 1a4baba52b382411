//! `RandomRotation` rotates the picture counter-clockwise by a random angle.

use crate::check;
use crate::error::ImageError;
use crate::geometry::Size;
use crate::kernels::resample::Interpolation;
use crate::kernels::warp::{Matrix, Warp};
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::{Action, PaddedCrop, Planner};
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
        let (degrees, width, height) = (degrees.rem_euclid(360.0), from.width as f64, from.height as f64);
        // Rounding makes a quarter turn exact.
        let [sin, cos] = [libm::sin, libm::cos].map(|of| (of(-degrees.to_radians()) * 1e15).round() / 1e15);
        let [x, y] = self.center.unwrap_or([width / 2.0, height / 2.0]);
        let mut matrix = [[cos, sin, x - cos * x - sin * y], [-sin, cos, y + sin * x - cos * y]];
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
        check::require(
            matches!(
                self.interpolation,
                Interpolation::Nearest | Interpolation::Bilinear | Interpolation::Bicubic
            ),
            "RandomRotation: interpolation must be nearest, bilinear or bicubic",
        )
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::fill("RandomRotation", self.fill, input)
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        let before = planner.plan.size();
        // To turn like its leader, a picture needs the same proportions, and for a given centre the same size.
        if let Some((record, filter)) = planner.record_to_follow()
            && (self.center.is_some() || !before.has_aspect_of(record.before))
        {
            planner.plan.resize(record.before, filter);
        }
        let degrees = planner.geometry_rng.between(self.degrees[0], self.degrees[1]);
        planner.record(before, PaddedCrop { sides: [0; 4], rect: before.whole() });

        let plan = &mut planner.plan;
        let (matrix, size) = self.rotation(plan.size(), degrees);
        let (interpolation, fill) =
            (plan.allowed_interpolation(self.interpolation), plan.prepare_fill(self.fill));
        plan.apply_pending_flips();
        plan.push(Action::Warp(Warp { matrix, size, interpolation, fill }));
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
