//! Chooses an epoch's samples by weight.
//!
//! Samples of one weight form a group. Each group gets its share of the epoch to within one sample, and takes it from a
//! fixed, shuffled ring of its samples, where the last epoch left off. So no sample repeats until its group is used up.

use feedline_core::SharedSlice;
use serde::{Deserialize, Serialize};

use crate::hash::hash;
use crate::permutation::Permutation;

/// The fraction of the golden ratio. Its multiples spread evenly, so the groups take fair turns at being rounded up.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
/// What the groups' shares are scaled to add up to.
const WHOLE: f64 = (1u64 << 61) as f64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resampling {
    /// The group of each sample.
    groups: SharedSlice<u32>,
    /// Each group's share of an epoch.
    shares: Vec<u64>,
    /// Whether the shares hold whatever the groups' sizes, as those of classes do.
    is_balanced: bool,
    seed: u64,
}

impl Resampling {
    /// `shares` has a finite number, not below zero, for each of the `groups` of the samples.
    pub fn new(groups: impl Into<SharedSlice<u32>>, shares: &[f64], is_balanced: bool, seed: u64) -> Self {
        let most = shares.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let sum = shares.iter().map(|share| share / most).sum::<f64>().max(1.0);
        let shares = shares.iter().map(|share| (share / most / sum * WHOLE).ceil() as u64).collect();
        Self { groups: groups.into(), shares, is_balanced, seed }
    }

    /// The same weights for only the samples at `indices`.
    pub fn restricted(&self, indices: impl Iterator<Item = usize>) -> Self {
        let kept = Self {
            groups: SharedSlice::new(indices.map(|at| self.groups[at]).collect::<Vec<_>>()),
            shares: self.shares.clone(),
            ..*self
        };
        let scaled = |((&share, before), after): ((&u64, u64), u64)| match self.is_balanced {
            true => share * after.min(1),
            false => (u128::from(share) * u128::from(after)).div_ceil(before.max(1).into()) as u64,
        };
        Self { shares: self.shares.iter().zip(self.sizes()).zip(kept.sizes()).map(scaled).collect(), ..kept }
    }

    /// As [`Self::restricted`], but each sample keeps its weight even if the classes are balanced. Also gives their sum.
    pub fn portion(&self, indices: impl Iterator<Item = usize>) -> (Self, f64) {
        let kept = Self { is_balanced: false, ..self.clone() }.restricted(indices);
        let sum = kept.shares.iter().map(|&share| share as f64).sum();
        (kept, sum)
    }

    /// Whether no sample has any weight.
    pub fn is_empty(&self) -> bool {
        self.shares.iter().all(|&share| share == 0)
    }

    pub fn digest(&self) -> u64 {
        let groups = self.groups.iter().fold(self.seed, |sum, &group| hash(&[sum, group.into()]));
        hash(&[groups, hash(&self.shares)])
    }

    fn sizes(&self) -> Vec<u64> {
        let mut sizes = vec![0; self.shares.len()];
        self.groups.iter().for_each(|&group| sizes[group as usize] += 1);
        sizes
    }

    /// The `quota` samples of `epoch`: in order all that it draws, then all that it draws twice, and so on.
    ///
    /// Neighbouring items are thus stored close together, and the repeats of a sample fall into different blocks.
    pub fn samples(&self, quota: u64, epoch: u64) -> Vec<u64> {
        let (sizes, whole) =
            (self.sizes(), self.shares.iter().map(|&share| u128::from(share)).sum::<u128>().max(1));
        let offset = (u128::from(hash(&[self.seed]).wrapping_add(epoch.wrapping_mul(GOLDEN))) * whole) >> 64;
        // For each group, the number of its draws and the place in its ring of the first.
        let (mut draws, mut reached) = (vec![(0, 0); sizes.len()], offset);
        let turns = Permutation::new(sizes.len() as u64, hash(&[self.seed, 1]));
        for group in (0..sizes.len() as u64).map(|turn| turns.get(turn) as usize) {
            let (exact, epoch) = (u128::from(self.shares[group]) * u128::from(quota), u128::from(epoch));
            let earlier = epoch * (exact / whole) + epoch * (exact % whole) / whole;
            draws[group] = (
                ((reached + exact) / whole - reached / whole) as u64,
                (earlier % u128::from(sizes[group].max(1))) as u64,
            );
            reached += exact;
        }

        let (mut seen, mut repeated) = (vec![0; sizes.len()], Vec::new());
        let mut samples = Vec::with_capacity(quota as usize);
        for (sample, &group) in (0..).zip(self.groups.iter()) {
            let (size, (count, first), at) =
                (sizes[group as usize], draws[group as usize], &mut seen[group as usize]);
            let place = || Permutation::new(size, hash(&[self.seed, 2, group.into()])).get(*at);
            let times =
                count / size + u64::from(count % size > 0 && (place() + size - first) % size < count % size);
            *at += 1;
            samples.extend((times > 0).then_some(sample));
            repeated.extend((times > 1).then_some((sample, times)));
        }
        for round in 2.. {
            repeated.retain(|&(_, times)| times >= round);
            if repeated.is_empty() {
                break;
            }
            samples.extend(repeated.iter().map(|&(sample, _)| sample));
        }
        samples
    }
}
