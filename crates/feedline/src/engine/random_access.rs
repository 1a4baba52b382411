//! Decodes single samples on the caller's thread, with no loader.

use std::collections::HashMap;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_order::hash;

use super::decode::Decoder;
use crate::batch::Batch;
use crate::dataset::Dataset;
use crate::read::ReadContext;

impl Dataset {
    /// Sample `index` as a batch of one, augmented as an unshuffled loader with seed 0 does it in epoch 0.
    pub fn get(&self, index: u64, cancel: &Cancel) -> Result<Batch> {
        Ok(self.get_each(&[index], 0, cancel)?.remove(0))
    }

    /// [`Self::get`] for each of `indices`, as in a loader with `seed`. A repeated index is augmented anew.
    #[doc(hidden)]
    pub fn get_each(&self, indices: &[u64], seed: u64, cancel: &Cancel) -> Result<Vec<Batch>> {
        let (mut decoder, mut repeats) = (Decoder::new(&ReadContext::new()?, cancel), HashMap::new());
        let get = |&index: &u64| {
            if index >= self.len() {
                let problem = format!("index {index} is outside a dataset of {} samples", self.len());
                return Err(ErrorKind::OutOfRange.error(problem));
            }
            cancel.check()?;
            let mut draw = self.draw(index, seed);
            if let repeat @ 1.. = *repeats.entry(index).and_modify(|count| *count += 1).or_insert(0) {
                draw.seed = hash(&[draw.seed, repeat]);
            }
            Ok(Batch { step: index, ..decoder.decode_alone(self, draw)? })
        };
        indices.iter().map(get).collect()
    }
}
