//! The samples of each epoch of a resampled dataset.

use std::sync::{Arc, Mutex};

use feedline_core::{Cancel, PerProcess, SharedSlice, lock};
use feedline_formats::cache::Entry;
use feedline_order::Resampling;

use super::selection::MANY_SAMPLES;

/// An epoch's quota and number, and its samples.
type Drawn = ((u64, u64), SharedSlice<u64>);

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

    pub fn samples(&self, quota: u64, epoch: u64) -> SharedSlice<u64> {
        let mut last = lock(self.last.get_or(Mutex::default));
        last.take_if(|(key, _)| *key != (quota, epoch));
        last.get_or_insert_with(|| ((quota, epoch), self.draw(quota, epoch))).1.clone()
    }

    /// A long list is made by one process on the machine, and mapped by all.
    fn draw(&self, quota: u64, epoch: u64) -> SharedSlice<u64> {
        if quota < MANY_SAMPLES {
            return SharedSlice::new(self.weights.samples(quota, epoch));
        }
        let entry = Entry::new("mapped", &("resampled", self.digest, quota, epoch));
        let _lock = entry.lock(&Cancel::default());
        entry.find().unwrap_or_else(|| entry.keep(&[&self.weights.samples(quota, epoch)]))
    }
}
