//! One dataset of a mix: some or all of the samples of some shards, with their fields.

use std::sync::Arc;

use feedline_formats::{Member, Record, ShardSet};
use feedline_order::Extent;

use super::selection::Selection;
use crate::fields::set::FieldSet;

/// A *sample* here is an index into the selection. A *stored* sample is an index into all the shards' samples.
#[derive(Clone)]
pub(crate) struct Part {
    pub shards: Arc<ShardSet>,
    pub fields: FieldSet,
    pub(super) selection: Arc<Selection>,
    /// The number of samples that this part supplies to an epoch.
    pub quota: u64,
}

impl Part {
    /// All the samples of `shards`, apart from stray files.
    pub(super) fn whole(shards: Arc<ShardSet>, fields: FieldSet) -> Self {
        let selection = Arc::new(Selection::without(shards.len(), shards.strays()));
        Self { shards, fields, quota: selection.len(), selection }
    }

    pub fn len(&self) -> u64 {
        self.selection.len()
    }

    /// The number of samples, and an estimate of their stored size.
    pub fn extent(&self) -> Extent {
        let bytes = u128::from(self.shards.bytes) * u128::from(self.len()) / u128::from(self.shards.len());
        Extent { samples: self.len(), bytes: bytes as u64 }
    }

    pub fn stored(&self, sample: u64) -> u64 {
        self.selection.get(sample)
    }

    /// Overwrites `record` with that of `sample`, and returns its shard's number.
    pub fn locate(&self, sample: u64, record: &mut Record) -> usize {
        self.shards.locate(self.stored(sample), record)
    }

    /// The members of `record` that the fields read. A field that finds none is reported when it is decoded.
    pub fn selected<'a>(&'a self, record: &'a Record, shard: usize) -> impl Iterator<Item = &'a Member> {
        let shard = &self.shards.list[shard];
        self.fields
            .selectors
            .iter()
            .flat_map(move |selector| selector.select(record, shard).unwrap_or_default())
    }
}
