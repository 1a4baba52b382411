//! `AutoAugment` applies one of the pairs of operations that were learnt for a dataset.

use feedline_order::Rng;

use super::learnt::AutoAugmentPolicy;
use super::operation::Warping;
use super::policy::Draws;
use super::torchvision::Extremes;
use crate::plan::Plan;
use crate::random;

pub(crate) struct AutoAugment(pub AutoAugmentPolicy);

impl Draws for AutoAugment {
    const NAME: &'static str = "AutoAugment";

    fn arguments(&self) -> Vec<f64> {
        vec![f64::from(self.0 as u8)]
    }

    fn plan(&self, warping: Warping, plan: &mut Plan, rng: &mut Rng) {
        let (pairs, extremes) = (self.0.pairs(), Extremes::usual(plan.size()));
        for (operation, tenths, magnitude) in pairs[rng.below(pairs.len() as u64) as usize] {
            if random::bernoulli(f64::from(tenths) / 10.0, rng) {
                operation.plan(extremes.amount(operation, f64::from(magnitude) / 9.0, rng), warping, plan);
            }
        }
    }
}
