//! Checksums of a training state, by which the other ranks check that theirs equals the one that rank 0 saves.

use std::collections::BTreeMap;

use feedline_core::printable;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

const VERSION: u32 = 1;
/// Batch norm statistics are not compared, because they drift apart within a step. `DistributedDataParallel` replaces
/// them with rank 0's before the next step, so saving only rank 0's loses nothing.
const UNCOMPARED_SUFFIXES: [&str; 2] = ["running_mean", "running_var"];
const MAX_NAMED_TENSORS: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Checksums {
    version: u32,
    /// The checksum of the JSON that holds the structure and the plain values.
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

    /// The checksum of one tensor.
    pub fn of(bytes: &[u8]) -> u64 {
        xxh3_64(bytes)
    }

    /// Adds the checksum of the tensor called `name`, whose values are stored as `bytes`.
    pub fn add(&mut self, name: &str, bytes: &[u8]) {
        if !UNCOMPARED_SUFFIXES.iter().any(|ending| name.ends_with(ending)) {
            self.tensors.insert(name.into(), checksum(bytes));
        }
    }

    pub(super) fn is_known_version(&self) -> bool {
        self.version == VERSION
    }

    /// Names the parts of this state that differ from `saved`, or returns `None` if none does.
    pub(super) fn difference_from(&self, saved: &Self) -> Option<String> {
        let differing: Vec<_> =
            self.tensors.iter().filter(|(name, own)| saved.tensors.get(*name) != Some(own)).collect();
        let mut parts: Vec<_> =
            differing.iter().take(MAX_NAMED_TENSORS).map(|(name, _)| printable(name)).collect();
        if differing.len() > MAX_NAMED_TENSORS {
            parts.push(format!("{} more tensors", differing.len() - MAX_NAMED_TENSORS));
        }
        if self.state != saved.state {
            parts.push("its keys or plain values".into());
        }
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
