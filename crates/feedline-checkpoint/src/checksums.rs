//! Checksums of a state, by which the other ranks of a job see whether theirs is the one that rank 0 saves.

use std::collections::BTreeMap;

use feedline_core::printable;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

const VERSION: u32 = 1;
/// Batch norm statistics drift apart within a step. `DistributedDataParallel` replaces them with rank 0's before
/// the next one, so nothing is lost by saving only those.
const TAKEN_FROM_RANK_0: [&str; 2] = ["running_mean", "running_var"];
const MOST_NAMED: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Checksums {
    version: u32,
    /// Of the JSON that holds the structure and the plain values.
    state: String,
    tensors: BTreeMap<String, String>,
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

impl Checksums {
    pub fn new(state: &str) -> Self {
        Self { version: VERSION, state: checksum(state.as_bytes()), tensors: BTreeMap::new() }
    }

    /// `bytes` are the tensor's values as they are stored.
    pub fn add(&mut self, name: &str, bytes: &[u8]) {
        if !TAKEN_FROM_RANK_0.iter().any(|ending| name.ends_with(ending)) {
            self.tensors.insert(name.into(), checksum(bytes));
        }
    }

    pub(super) fn is_known_version(&self) -> bool {
        self.version == VERSION
    }

    /// In words, what this state has that `saved` has not, if anything.
    pub(super) fn difference_from(&self, saved: &Self) -> Option<String> {
        let differing: Vec<_> =
            self.tensors.iter().filter(|(name, own)| saved.tensors.get(*name) != Some(own)).collect();
        let mut parts: Vec<_> = differing.iter().take(MOST_NAMED).map(|(name, _)| printable(name)).collect();
        if differing.len() > MOST_NAMED {
            parts.push(format!("{} more tensors", differing.len() - MOST_NAMED));
        }
        if self.state != saved.state {
            parts.push("its keys or plain values".into());
        }
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
