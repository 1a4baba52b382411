//! The saved state of a loader.

use serde::{Deserialize, Serialize};

/// Covers the fields of [`State`] and the order that they stand for.
pub const STATE_VERSION: u64 = 1;

/// All that is needed to go on from a step, on any number of ranks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub version: u64,
    /// The dataset's identity.
    pub dataset: String,
    pub samples: u64,
    pub seed: u64,
    pub shuffle: bool,
    pub global_batch_size: u64,
    /// One for each source of a mix.
    pub block_size: Vec<u64>,
    pub window: Vec<u64>,
    pub epoch: u64,
    /// Batches of this epoch that have been handed out.
    pub step: u64,
}

impl State {
    /// Why this saved state cannot be loaded into a loader whose own state is `ours`, if it cannot.
    pub fn objection(&self, ours: &State) -> Option<String> {
        let mut found = Vec::new();
        if (&self.dataset, self.samples) != (&ours.dataset, ours.samples) {
            found.push(format!(
                "it was saved for dataset {} ({} samples), but this is dataset {} ({} samples); \
                 use the same shards in the same order, with the same split, selection or mix",
                self.dataset, self.samples, ours.dataset, ours.samples
            ));
        }
        let mut compare = |name: &str, saved: String, here: String| {
            if saved != here {
                found.push(format!(
                    "it was saved with {name}={saved}, but this loader has {name}={here}; pass {name}={saved}"
                ));
            }
        };
        let spell = |flag: bool| if flag { "True" } else { "False" }.to_owned();
        compare("seed", self.seed.to_string(), ours.seed.to_string());
        compare("shuffle", spell(self.shuffle), spell(ours.shuffle));
        compare("global_batch_size", self.global_batch_size.to_string(), ours.global_batch_size.to_string());
        if !found.is_empty() {
            return Some(found.join(". Also, "));
        }

        let sound = |values: &[u64]| values.len() == ours.window.len() && !values.contains(&0);
        let steps = self.samples.div_ceil(self.global_batch_size);
        if !sound(&self.block_size) || !sound(&self.window) {
            return Some("its block_size or window is damaged; load an earlier state".to_owned());
        }
        (self.step > steps).then(|| {
            format!("it is at step {}, but an epoch has {steps} steps; load an earlier state", self.step)
        })
    }
}
