//! One dataset of a mix: some or all of the samples of some shards, with their fields.

use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Result, memory};
use feedline_formats::packing::{PackMode, Packing, pack_rows};
use feedline_formats::{Member, Record, Selector, Shard, ShardSet};
use feedline_order::{Extent, Resampling};

use super::join::JoinOptions;
use super::resampled::Resampled;
use super::selection::Selection;
use crate::fields::set::FieldSet;

/// A *sample* here is an index into the selection. A *stored* sample is an index into all the shards' samples.
#[derive(Clone)]
pub(crate) struct Part {
    pub shards: Arc<ShardSet>,
    pub fields: FieldSet,
    pub selection: Arc<Selection>,
    /// The number of samples that this part supplies to an epoch.
    pub quota: u64,
    pub resampled: Option<Arc<Resampled>>,
    /// The shards as they were opened, and the joins that have made [`Self::shards`] of them.
    pub opened: Arc<ShardSet>,
    pub joins: Vec<Join>,
    /// Set if [`Self::shards`] are rows that are packed from the documents of [`Self::opened`].
    pub packed: Option<Arc<Packed>>,
}

pub(crate) struct Packed {
    pub documents: Arc<Selection>,
    pub length: u32,
    pub mode: PackMode,
    pub packing: Packing,
}

#[derive(Clone)]
pub(crate) struct Join {
    pub table: Part,
    pub options: JoinOptions,
}

impl Part {
    /// All the samples of `shards`, apart from stray files.
    pub fn whole(shards: Arc<ShardSet>, fields: FieldSet) -> Self {
        let selection = Arc::new(Selection::without(shards.len(), shards.strays()));
        Self {
            opened: shards.clone(),
            shards,
            fields,
            quota: selection.len(),
            selection,
            resampled: None,
            joins: Vec::new(),
            packed: None,
        }
    }

    /// The rows that this part's documents make, which must be those of token files. The caller sets the fields.
    pub fn packed_as(&self, length: u32, mode: PackMode, cancel: &Cancel) -> Result<Self> {
        let documents = self.selection.clone();
        let (rows, packing) =
            pack_rows(&self.shards, (documents.runs(), documents.digest()), length, mode, cancel)?;
        let packed = Some(Arc::new(Packed { documents, length, mode, packing }));
        Ok(Self { opened: self.opened.clone(), packed, ..Self::whole(Arc::new(rows), self.fields.clone()) })
    }

    /// Whether its rows are packed anew for each epoch. Some chosen rows stay as they are, so that they share no token with others.
    pub fn varies(&self) -> bool {
        self.packed.is_some() && self.selection.is_all_of(self.shards.len()) && self.resampled.is_none()
    }

    /// Fails if the part is packed, since `what` needs the documents.
    pub fn refuse_packed(&self, what: &str) -> Result<()> {
        match self.packed {
            Some(_) => Err(ErrorKind::Argument.error(format!("{what} must come before pack"))),
            None => Ok(()),
        }
    }

    /// A part that supplies each of the `selection` once.
    pub fn with_selection(&self, selection: Selection) -> Self {
        Self { quota: selection.len(), selection: Arc::new(selection), resampled: None, ..self.clone() }
    }

    /// Only the samples at `indices`, with their weights. It is `None` if they cannot supply `quota`.
    pub fn restricted(&self, indices: impl Iterator<Item = usize> + Clone, quota: u64) -> Option<Self> {
        let part = self.with_selection(indices.clone().map(|at| self.stored(at as u64)).collect());
        let resampled =
            self.resampled.as_ref().map(|resampled| Resampled::new(resampled.weights.restricted(indices)));
        let is_empty = resampled.as_ref().map_or(part.len() == 0, |resampled| resampled.weights.is_empty());
        (quota == 0 || !is_empty).then_some(Self { quota, resampled, ..part })
    }

    /// Only the samples at `indices`, and their weight beside that of the others. The caller sets the quota.
    pub fn portion(&self, indices: &[usize]) -> (Self, f64) {
        let part = self.with_selection(indices.iter().map(|&at| self.stored(at as u64)).collect());
        match self.resampled.as_ref().map(|resampled| resampled.weights.portion(indices.iter().copied())) {
            Some((weights, sum)) => (part.resampled(weights), sum),
            None => (part, indices.len() as f64),
        }
    }

    pub fn resampled(&self, weights: Resampling) -> Self {
        Self { resampled: Some(Resampled::new(weights)), ..self.clone() }
    }

    /// Fails if the part is resampled, and the list of an epoch's samples would not fit in memory.
    pub fn with_quota(&self, quota: u64) -> Result<Self> {
        let listed = if self.resampled.is_some() { quota as usize } else { 0 };
        memory::check(listed.saturating_mul(size_of::<u64>())).map_err(|_| {
            ErrorKind::Argument.error(format!(
                "there is no memory to list an epoch of {quota} resampled samples. Lower epoch_size"
            ))
        })?;
        Ok(Self { quota, ..self.clone() })
    }

    /// A warning for each field whose default stands in for every sample, which hints at a mistyped name.
    pub fn unused_defaults(&self) -> impl Iterator<Item = String> {
        let is_absent = |selector: &&Selector| {
            let mut names = self.shards.list.iter().flat_map(|shard| &shard.names);
            selector.default().is_some()
                && !self.shards.has_callback()
                && !names.any(|name| selector.reads(&name.text))
        };
        self.fields.selectors.iter().filter(is_absent).filter_map(Selector::member).map(|member| {
            format!(
                "{}: no sample has the member {member:?}, so all get the default. Check the name",
                self.shards.list[0].location
            )
        })
    }

    /// Whether every epoch has each of the samples once.
    pub fn is_plain(&self) -> bool {
        self.quota == self.len() && self.resampled.is_none()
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
    pub fn locate(&self, sample: u64, record: &mut Record, cancel: &Cancel) -> Result<usize> {
        self.shards.locate(self.stored(sample), record, cancel)
    }

    /// The shard that holds `sample`.
    pub fn shard_of(&self, sample: u64) -> &Shard {
        &self.shards.list[self.shards.shard_of(self.stored(sample))]
    }

    /// The members of `record` that the fields read. A field that finds none is reported when it is decoded.
    pub fn selected<'a>(&'a self, record: &'a Record, shard: usize) -> impl Iterator<Item = &'a Member> {
        let shard = &self.shards.list[shard];
        self.fields.selectors.iter().flat_map(move |selector| {
            let members = selector.select(record, shard).unwrap_or_default();
            members.iter().filter(move |member| members.len() == 1 || !shard.names[member.name].is_composite)
        })
    }
}
