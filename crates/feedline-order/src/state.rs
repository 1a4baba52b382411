//! The saved state of a loader.

use feedline_core::spelt;
use serde::{Deserialize, Serialize};

/// The version of both the fields of [`State`] and the sample order that they describe.
pub const STATE_VERSION: u64 = 1;
/// The version of a state in which some source is shuffled by its units.
pub const UNIT_STATE_VERSION: u64 = 2;
/// The version of a state with buckets.
pub const BUCKET_STATE_VERSION: u64 = 3;

/// The version of a state whose global batch or mix has been changed on the way.
pub const CHANGED_STATE_VERSION: u64 = 4;

/// A part of a job that had another global batch or mix, and the position at which that ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leg {
    /// The global batch of each bucket.
    pub batches: Vec<u64>,
    /// One entry for each source, as in `window`.
    pub quotas: Vec<u64>,
    pub window: Vec<u64>,
    pub epoch: u64,
    pub step: u64,
}

/// Everything that is needed to resume from a step, on any number of ranks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub version: u64,
    /// The dataset's identity.
    pub dataset: String,
    pub samples: u64,
    pub seed: u64,
    pub shuffle: bool,
    pub global_batch_size: u64,
    /// One entry for each source of a mix, as in `window`.
    pub block_size: Vec<u64>,
    pub window: Vec<u64>,
    /// For each source, whether it is shuffled by its units. Its `window` then counts the strands of all lanes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by_unit: Vec<bool>,
    /// A hash of which samples each bucket has. The lists above then have an entry for each source of each bucket.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buckets: Option<String>,
    /// With a budget, the global batch of each bucket. `global_batch_size` is then the budget of all ranks together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bucket_batches: Vec<u64>,
    /// For a mix without buckets, the samples that each dataset supplies to an epoch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quotas: Vec<u64>,
    /// The earlier legs that still bear on the order, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub legs: Vec<Leg>,
    pub epoch: u64,
    /// The number of this epoch's batches that have been yielded.
    pub step: u64,
}

impl State {
    /// Explains why this saved state cannot be loaded into a loader whose state is `ours`. `None` means it can.
    pub fn objection(&self, ours: &State) -> Option<String> {
        let mut found = Vec::new();
        if (&self.dataset, self.samples) != (&ours.dataset, ours.samples) {
            found.push(format!(
                "it was saved for dataset {} ({} samples), but this is dataset {} ({} samples); \
                 use the same shards in the same order, with the same split, selection or mix",
                self.dataset, self.samples, ours.dataset, ours.samples
            ));
        }
        if found.is_empty()
            && (&self.buckets, self.bucket_batches.len()) != (&ours.buckets, ours.bucket_batches.len())
        {
            found.push("its buckets are not this loader's; use the same ones, or none if it had none".into());
        }
        let mut compare = |name: &str, saved: String, here: String| {
            if saved != here {
                let [saved, here] = [saved, here]
                    .map(|value| spelt(format!("`{name} = {value}`"), format!("{name}={value}")));
                found.push(format!("it was saved with {saved}, but this loader has {here}; pass {saved}"));
            }
        };
        let spell = |flag: bool| spelt(["false", "true"], ["False", "True"])[usize::from(flag)].to_owned();
        compare("seed", self.seed.to_string(), ours.seed.to_string());
        compare("shuffle", spell(self.shuffle), spell(ours.shuffle));
        let size = if self.bucket_batches.is_empty() { "global_batch_size" } else { "budget * world_size" };
        compare(size, self.global_batch_size.to_string(), ours.global_batch_size.to_string());
        if !found.is_empty() {
            return Some(found.join(". Also, "));
        }

        let is_valid = |values: &[u64]| values.len() == ours.window.len() && !values.contains(&0);
        // The loader knows how many steps its buckets make.
        let steps =
            if self.buckets.is_some() { u64::MAX } else { self.samples.div_ceil(self.global_batch_size) };
        if !is_valid(&self.block_size) || !is_valid(&self.window) || self.bucket_batches.contains(&0) {
            return Some("its block_size or window is damaged; load an earlier state".to_owned());
        }
        (self.step > steps).then(|| {
            format!("it is at step {}, but an epoch has {steps} steps; load an earlier state", self.step)
        })
    }
}
