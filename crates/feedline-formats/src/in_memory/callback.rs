//! The container for a caller's sequence, whose samples have no members until they are asked for.

use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_store::Location;

use super::columns::unmeasured_shard;
use crate::container::Container;
use crate::digest::Digest;
use crate::record::Record;
use crate::sequence::Sequence;
use crate::shard::Shard;
use crate::values::Values;

struct Callback(Arc<dyn Sequence>);

impl Container for Callback {
    fn samples(&self) -> u64 {
        self.0.samples()
    }

    fn locate(&self, index: u64, record: &mut Record) {
        record.start_numbered(b"", index);
    }

    fn is_in_memory(&self) -> bool {
        true
    }

    fn callback(&self) -> Option<&dyn Sequence> {
        Some(&*self.0)
    }
}

/// A shard whose samples come from `sequence`. Only its length goes into its digest.
pub fn from_sequence(sequence: Arc<dyn Sequence>) -> Shard {
    let shard = Shard::unmeasured(&Location::Local("<sequence>".into()), "sequence", Callback(sequence));
    Shard { digest: Digest::hash(&shard.samples.to_le_bytes()), ..shard }
}

/// The `members` that the callback of `shard` gave for item `index`, as a shard of one sample.
pub fn item_shard(shard: &Shard, index: u64, members: Result<Vec<(String, Values)>>) -> Result<Shard> {
    let placed = |error: Error| error.reworded(format!("{}: {index}: {error}", shard.location));
    unmeasured_shard(&shard.location, shard.kind, Vec::new(), members.map_err(placed)?)
}
