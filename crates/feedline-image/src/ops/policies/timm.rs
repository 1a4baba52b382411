//! timm's `RandAugment`, which has other operations and magnitudes than torchvision's, and is set by a string.

use feedline_order::Rng;

use super::operation::{Operation, Warping};
use super::policy::{Draws, sign};
use super::torchvision::MOST_OPERATIONS;
use crate::geometry::Size;
use crate::plan::Plan;
use crate::{check, random};

const OPERATIONS: [Operation; 15] = {
    use Operation::*;
    [
        AutoContrast,
        Equalize,
        Invert,
        Rotate,
        Posterize,
        Solarize,
        SolarizeAdd,
        Color,
        Contrast,
        Brightness,
        Sharpness,
        ShearX,
        ShearY,
        TranslateX,
        TranslateY,
    ]
};
/// The magnitude at which the operations have their full strength.
const FULL: f64 = 10.0;
/// A larger `magnitude_std` means that the magnitude is uniform from 0.
const WIDEST_STD: f64 = 100.0;

pub(crate) struct TimmRandAugment {
    pub num_ops: u32,
    pub p: f64,
    pub magnitude: f64,
    pub magnitude_std: f64,
    pub magnitude_max: f64,
    pub increasing: bool,
}

impl TimmRandAugment {
    fn strength(&self, rng: &mut Rng) -> f64 {
        let magnitude = match self.magnitude_std > WIDEST_STD {
            true => rng.between(0.0, self.magnitude),
            false => self.magnitude + self.magnitude_std * random::normal(rng),
        };
        magnitude.clamp(0.0, self.magnitude_max) / FULL
    }

    fn amount(&self, operation: Operation, size: Size, rng: &mut Rng) -> f64 {
        let strength = self.strength(rng);
        let signed = strength * sign(rng);
        // With `increasing`, a higher magnitude always changes the picture more.
        let part_of = |whole: f64| (strength * whole).trunc();
        let kept = |part: f64, whole: f64| if self.increasing { whole - part } else { part };
        match operation {
            Operation::ShearX | Operation::ShearY => 0.3 * signed,
            Operation::TranslateX => 0.45 * signed * size.width as f64,
            Operation::TranslateY => 0.45 * signed * size.height as f64,
            Operation::Rotate => 30.0 * signed,
            Operation::Posterize => kept(part_of(4.0), 4.0),
            Operation::Solarize => kept(part_of(256.0), 256.0),
            Operation::SolarizeAdd => part_of(110.0).min(128.0),
            _ if self.increasing => (1.0 + 0.9 * signed).max(0.1),
            _ => 0.1 + 1.8 * strength,
        }
    }
}

impl Draws for TimmRandAugment {
    const NAME: &'static str = "RandAugment";

    fn arguments(&self) -> Vec<f64> {
        vec![self.num_ops.into(), self.p, self.magnitude, self.magnitude_std, self.magnitude_max]
    }

    fn check(&self) -> Result<(), String> {
        check::require(self.num_ops <= MOST_OPERATIONS, format!("n may be up to {MOST_OPERATIONS}"))?;
        check::require((0.0..=1.0).contains(&self.p), format!("p must be in 0..1, not {}", self.p))?;
        let is_valid = |value: &f64| (0.0..=1000.0).contains(value);
        check::require(
            [self.magnitude, self.magnitude_std, self.magnitude_max].iter().all(is_valid),
            "m, mstd and mmax must be in 0..1000",
        )
    }

    fn plan(&self, warping: Warping, plan: &mut Plan, rng: &mut Rng) {
        for _ in 0..self.num_ops {
            let operation = OPERATIONS[rng.below(OPERATIONS.len() as u64) as usize];
            if random::bernoulli(self.p, rng) {
                operation.plan(self.amount(operation, plan.size(), rng), warping, plan);
            }
        }
    }
}
