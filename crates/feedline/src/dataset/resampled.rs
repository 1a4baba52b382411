//! The samples of each epoch of a resampled dataset.

use std::sync::{Arc, Mutex};

use feedline_core::{PerProcess, lock};
use feedline_order::Resampling;

/// An epoch's quota and number, and its samples.
type Drawn = ((u64, u64), Arc<Vec<u64>>);

pub(crate) struct Resampled {
    pub weights: Resampling,
    pub digest: u64,
    /// The samples that were last asked for, since every lookup by index needs those of epoch 0.
    last: PerProcess<Mutex<Option<Drawn>>>,
}

impl Resampled {
    pub fn new(weights: Resampling) -> Arc<Self> {
        Arc::new(Self { digest: weights.digest(), weights, last: PerProcess::new() })
    }

    pub fn samples(&self, quota: u64, epoch: u64) -> Arc<Vec<u64>> {
        let mut last = lock(self.last.get_or(Mutex::default));
        last.take_if(|(key, _)| *key != (quota, epoch));
        last.get_or_insert_with(|| ((quota, epoch), self.weights.samples(quota, epoch).into())).1.clone()
    }
}
