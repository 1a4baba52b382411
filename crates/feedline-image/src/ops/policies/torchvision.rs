//! torchvision's `RandAugment` and `TrivialAugmentWide`, and its ranges for the operations' magnitudes.

use feedline_order::Rng;

use super::operation::{Operation, Warping};
use super::policy::{Draws, sign};
use crate::check;
use crate::geometry::Size;
use crate::plan::Plan;

/// Each operation adds a pass over the picture.
pub(super) const MOST_OPERATIONS: u32 = 100;
const OPERATIONS: [Operation; 14] = {
    use Operation::*;
    [
        Identity,
        ShearX,
        ShearY,
        TranslateX,
        TranslateY,
        Rotate,
        Brightness,
        Color,
        Contrast,
        Sharpness,
        Posterize,
        Solarize,
        AutoContrast,
        Equalize,
    ]
};

/// What the operations do at the highest magnitude.
pub(super) struct Extremes {
    slope: f64,
    /// Across and down.
    pixels: [f64; 2],
    degrees: f64,
    factor_change: f64,
    bits_lost: f64,
}

impl Extremes {
    const WIDE: Self =
        Self { slope: 0.99, pixels: [32.0; 2], degrees: 135.0, factor_change: 0.99, bits_lost: 6.0 };

    pub fn usual(size: Size) -> Self {
        let pixels = [size.width, size.height].map(|side| 150.0 / 331.0 * side as f64);
        Self { slope: 0.3, pixels, degrees: 30.0, factor_change: 0.9, bits_lost: 4.0 }
    }

    /// The amount of `operation` for a `strength` in 0..1, in a random direction if it has two.
    pub fn amount(&self, operation: Operation, strength: f64, rng: &mut Rng) -> f64 {
        let signed = strength * sign(rng);
        match operation {
            Operation::ShearX | Operation::ShearY => signed * self.slope,
            Operation::TranslateX => (signed * self.pixels[0]).trunc(),
            Operation::TranslateY => (signed * self.pixels[1]).trunc(),
            Operation::Rotate => signed * self.degrees,
            Operation::Posterize => (8.0 - strength * self.bits_lost).round_ties_even(),
            Operation::Solarize => 255.0 * (1.0 - strength),
            _ => 1.0 + signed * self.factor_change,
        }
    }

    fn plan_any(&self, strength: f64, warping: Warping, plan: &mut Plan, rng: &mut Rng) {
        let operation = OPERATIONS[rng.below(OPERATIONS.len() as u64) as usize];
        operation.plan(self.amount(operation, strength, rng), warping, plan);
    }
}

fn check_bins(bins: u32) -> Result<(), String> {
    check::require(bins >= 2, format!("num_magnitude_bins must be at least 2, not {bins}"))
}

pub(crate) struct RandAugment {
    pub num_ops: u32,
    pub magnitude: u32,
    pub bins: u32,
}

impl Draws for RandAugment {
    const NAME: &'static str = "RandAugment";

    fn arguments(&self) -> Vec<f64> {
        [self.num_ops, self.magnitude, self.bins].map(f64::from).into()
    }

    fn check(&self) -> Result<(), String> {
        let Self { num_ops, magnitude, bins } = *self;
        check_bins(bins)?;
        check::require(
            num_ops <= MOST_OPERATIONS,
            format!("num_ops may be up to {MOST_OPERATIONS}, not {num_ops}"),
        )?;
        check::require(
            magnitude < bins,
            format!("magnitude must be below num_magnitude_bins ({bins}), not {magnitude}"),
        )
    }

    fn plan(&self, warping: Warping, plan: &mut Plan, rng: &mut Rng) {
        let (extremes, strength) =
            (Extremes::usual(plan.size()), f64::from(self.magnitude) / f64::from(self.bins - 1));
        (0..self.num_ops).for_each(|_| extremes.plan_any(strength, warping, plan, rng));
    }
}

pub(crate) struct TrivialAugmentWide {
    pub bins: u32,
}

impl Draws for TrivialAugmentWide {
    const NAME: &'static str = "TrivialAugmentWide";

    fn arguments(&self) -> Vec<f64> {
        vec![self.bins.into()]
    }

    fn check(&self) -> Result<(), String> {
        check_bins(self.bins)
    }

    fn plan(&self, warping: Warping, plan: &mut Plan, rng: &mut Rng) {
        let strength = rng.below(self.bins.into()) as f64 / f64::from(self.bins - 1);
        Extremes::WIDE.plan_any(strength, warping, plan, rng);
    }
}
