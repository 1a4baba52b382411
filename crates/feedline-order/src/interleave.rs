//! Spreads several sources' quotas evenly along one sequence.
//!
//! The first source takes its share of the places at even intervals, the second takes its share of
//! those that are left, and so on.

/// How many of the first `places` are taken when `share` of `total` places are taken at even intervals from 0.
pub(crate) fn taken(places: u64, share: u64, total: u64) -> u64 {
    if share == total {
        return places;
    }
    (u128::from(places) * u128::from(share)).div_ceil(u128::from(total)) as u64
}

#[derive(Clone, Debug)]
pub(crate) struct Interleave {
    quotas: Vec<u64>,
    total: u64,
}

impl Interleave {
    pub fn new(quotas: Vec<u64>) -> Self {
        Self { total: quotas.iter().sum(), quotas }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// The source that takes `place`, and how many places it took before.
    pub fn owner(&self, mut place: u64) -> (usize, u64) {
        let mut left = self.total;
        for (source, &quota) in self.quotas.iter().enumerate() {
            let before = taken(place, quota, left);
            if taken(place + 1, quota, left) > before {
                return (source, before);
            }
            place -= before;
            left -= quota;
        }
        unreachable!("the last source with a quota takes every place that is left")
    }

    /// How many of the first `places` belong to `source`.
    pub fn count(&self, source: usize, mut places: u64) -> u64 {
        let mut left = self.total;
        for &quota in &self.quotas[..source] {
            places -= taken(places, quota, left);
            left -= quota;
        }
        taken(places, self.quotas[source], left)
    }
}
