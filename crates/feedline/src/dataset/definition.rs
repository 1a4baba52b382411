//! The dataset type: an immutable description of samples, and of what to take from each.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use feedline_core::{Cancel, Error, ErrorKind, Result, SharedSlice, printable};
use feedline_formats::{Name, Record, ShardInfo};
use feedline_image::Normalisation;
use feedline_order::{Blocks, Draw, LastBatch, Order, Source, hash};

use super::bitmap::Bitmap;
use super::part::Part;
use super::selection::Selection;
use crate::batch::Batch;
use crate::fields::catalogue::Field;
use crate::fields::image::defer_normalisation;
use crate::fields::set::FieldSet;

/// Samples, and the fields to take from each. Cloning is cheap, and clones share their indexes.
#[derive(Clone)]
pub struct Dataset {
    /// A mix has one for each of its datasets. Any other dataset has one.
    pub(crate) parts: Arc<[Part]>,
}

impl Dataset {
    /// The number of samples in an epoch.
    pub fn len(&self) -> u64 {
        self.parts.iter().map(|part| part.quota).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A hash of the keys and member sizes, the selection, the quotas and the weights. Where the data lies is no part of it.
    pub fn identity(&self) -> String {
        self.identity_with(&self.quotas())
    }

    /// The number of samples that each part supplies to an epoch.
    pub(crate) fn quotas(&self) -> Vec<u64> {
        self.parts.iter().map(|part| part.quota).collect()
    }

    /// The identity of the same parts, if they were mixed by other `quotas`.
    pub(crate) fn identity_with(&self, quotas: &[u64]) -> String {
        let words: Vec<_> = self
            .parts
            .iter()
            .zip(quotas)
            .flat_map(|(part, &quota)| {
                [part.shards.digest, part.selection.digest(), quota]
                    .into_iter()
                    .chain(part.resampled.as_ref().map(|resampled| resampled.digest))
            })
            .collect();
        format!("{:016x}", hash(&words))
    }

    /// Every shard that was opened, whether or not a selection draws on it.
    pub fn shards(&self) -> Vec<ShardInfo> {
        self.parts.iter().flat_map(|part| &part.shards.list).map(|shard| shard.info()).collect()
    }

    /// Warnings from opening the sources, such as about files that were left out.
    pub fn warnings(&self) -> Vec<String> {
        let general = self
            .parts
            .iter()
            .flat_map(|part| part.shards.warnings.iter().cloned().chain(part.unused_defaults()));
        let shards =
            self.parts.iter().flat_map(|part| &part.shards.list).filter(|shard| !shard.warnings.is_empty());
        general.chain(shards.flat_map(|shard| shard.info().warnings)).collect()
    }

    /// Problems since opening that did not stop the work, such as a cache that cannot be written. Each is returned once.
    pub fn take_warnings(&self) -> Vec<String> {
        self.parts.iter().filter_map(|part| part.shards.store.take_warning()).collect()
    }

    /// The names of the members in the shards, sorted.
    pub fn member_names(&self) -> Vec<&str> {
        let names = self
            .names()
            .filter(|name| !name.hidden)
            .map(|name| name.heading.as_ref().unwrap_or(&name.text).as_str());
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The samples at `indices`, in storage order. An index that is given twice counts twice.
    ///
    /// Of a mix or a resampled dataset, they are those that [`Self::get`] gives, and the same in every epoch.
    pub fn select(&self, indices: Vec<u64>) -> Result<Self> {
        if let Some(index) = indices.iter().max().filter(|&&index| index >= self.len()) {
            return Err(ErrorKind::OutOfRange
                .at("select", format!("index {index} is outside a dataset of {} samples", self.len())));
        }
        Ok(Self { parts: self.selected(indices.into_iter()).into() })
    }

    /// [`Self::select`] for the indices in `range`, which need not be listed.
    #[doc(hidden)]
    pub fn select_range(&self, range: Range<u64>) -> Self {
        let range = range.start..range.end.min(self.len());
        self.selected_by(|selection| selection.sliced([range.clone()]), range.clone())
    }

    /// [`Self::select`] for the indices whose bits are set in `mask`, counted from the lowest bit of its first byte.
    #[doc(hidden)]
    pub fn select_mask(&self, mask: &[u8]) -> Self {
        let mask = Bitmap::from_bytes(mask, self.len());
        self.selected_by(|selection| selection.masked(&mask), mask.runs().flatten())
    }

    /// Selects by `narrow` if the dataset is plain, and else by the same `indices`.
    fn selected_by(
        &self,
        narrow: impl Fn(&Selection) -> Selection,
        indices: impl Iterator<Item = u64>,
    ) -> Self {
        let part = &self.parts[0];
        Self {
            parts: if self.is_plain() {
                [part.with_selection(narrow(&part.selection))].into()
            } else {
                self.selected(indices).into()
            },
        }
    }

    fn selected(&self, indices: impl Iterator<Item = u64>) -> Vec<Part> {
        let (order, mut by_part) = (self.unshuffled(0), vec![Vec::new(); self.parts.len()]);
        indices.map(|index| order.nth(index)).for_each(|draw| by_part[draw.source].push(draw.sample));
        let select = |(part, mut samples): (&Part, Vec<u64>)| {
            samples.sort_unstable();
            part.with_selection(samples.into_iter().map(|sample| part.stored(sample)).collect())
        };
        self.parts.iter().zip(by_part).map(select).collect()
    }

    /// The parts, with only the samples that have an index.
    pub(crate) fn first_epoch(&self) -> Vec<Part> {
        if self.is_plain() { self.parts.to_vec() } else { self.selected(0..self.len()) }
    }

    /// Whether this is one dataset, and every epoch has each of its samples once.
    pub(crate) fn is_plain(&self) -> bool {
        matches!(&self.parts[..], [part] if part.is_plain())
    }

    /// Whether a field makes random choices.
    #[doc(hidden)]
    pub fn is_augmented(&self) -> bool {
        self.parts.iter().flat_map(|part| &part.fields.codecs).any(|codec| codec.is_random())
    }

    /// The same dataset with uint8 images where that is possible, and the normalisation that each field still needs.
    #[doc(hidden)]
    pub fn defer_normalisation(&self) -> (Self, Vec<Option<Normalisation>>) {
        let mut parts = self.parts.to_vec();
        let left = defer_normalisation(
            &mut parts.iter_mut().map(|part| &mut part.fields.codecs).collect::<Vec<_>>(),
        );
        (Self { parts: parts.into() }, left)
    }

    /// This dataset if it has pictures, and else its samples undecoded.
    #[doc(hidden)]
    pub fn raw_unless_images(self) -> Result<Self> {
        if self.names().any(|name| name.is_image) { Ok(self) } else { self.with_field(|_| Field::Raw) }
    }

    /// `url: key` of a row of `batch`, for messages.
    #[doc(hidden)]
    pub fn describe(&self, batch: &Batch, row: usize) -> String {
        let (url, key) = self.url_and_key(batch.origins[row].draw);
        format!("{}: {}", printable(url), printable(key))
    }

    /// The error for two rows of `field` that cannot be stacked. `one` and `other` each name a sample and its shape.
    #[doc(hidden)]
    pub fn shape_mismatch(&self, field: usize, one: &str, other: &str) -> Error {
        ErrorKind::Argument.error(self.fields().codecs[field].mismatch(one, other))
    }

    pub(crate) fn url_and_key(&self, draw: Draw) -> (String, Vec<u8>) {
        let (part, mut record) = (&self.parts[draw.source], Record::default());
        // The sample has just been read. If its index is out of reach even so, the message goes without the key.
        let _ = part.locate(draw.sample, &mut record, &Cancel::default());
        (part.shard_of(draw.sample).location.url(), record.key)
    }

    /// Sample `index` as an unshuffled loader draws it in epoch 0.
    pub(crate) fn draw(&self, index: u64, seed: u64) -> Draw {
        self.unshuffled(seed).nth(index)
    }

    /// The part and the sample of each index.
    pub(crate) fn draws(&self) -> impl Iterator<Item = (usize, u64)> {
        let order = self.unshuffled(0);
        (0..self.len()).map(move |index| order.nth(index)).map(|draw| (draw.source, draw.sample))
    }

    fn unshuffled(&self, seed: u64) -> Order {
        let blocks = vec![Blocks::FULL_SHUFFLE; self.parts.len()];
        Order::new(self.sources(&blocks), 1, LastBatch::Short, false, seed, 0).with_samples(self.resampled(0))
    }

    /// For each part that is resampled, its samples in `epoch`.
    pub(crate) fn resampled(&self, epoch: u64) -> Vec<Option<SharedSlice<u64>>> {
        self.parts.iter().map(|part| Some(part.resampled.as_ref()?.samples(part.quota, epoch))).collect()
    }

    /// The fields of the first part. Those of the others give the same types of column.
    pub(crate) fn fields(&self) -> &FieldSet {
        &self.parts[0].fields
    }

    /// The mean stored size of an epoch's samples, and at least 1.
    pub(crate) fn sample_bytes(&self) -> u64 {
        let bytes = |part: &Part| part.extent().bytes as f64 * part.quota as f64 / part.len().max(1) as f64;
        (self.parts.iter().map(bytes).sum::<f64>() / self.len() as f64).max(1.0) as u64
    }

    /// The parts as the order sees them.
    pub(crate) fn sources(&self, blocks: &[Blocks]) -> Vec<Source> {
        self.parts
            .iter()
            .zip(blocks)
            .map(|(part, &blocks)| Source { len: part.len(), quota: part.quota, blocks })
            .collect()
    }

    /// The same samples with only one field, which `field` chooses for each part.
    pub(crate) fn with_field(&self, field: impl Fn(&Part) -> Field) -> Result<Self> {
        self.with_own_fields(|part| vec![field(part)])
    }

    /// The same samples with the `fields` that are chosen for each part.
    pub(crate) fn with_own_fields(&self, fields: impl Fn(&Part) -> Vec<Field>) -> Result<Self> {
        self.map_parts(|part| Ok(Part { fields: FieldSet::unchecked(fields(part))?, ..part.clone() }))
    }

    pub(crate) fn map_parts(&self, change: impl Fn(&Part) -> Result<Part>) -> Result<Self> {
        Ok(Self { parts: self.parts.iter().map(change).collect::<Result<_>>()? })
    }

    fn names(&self) -> impl Iterator<Item = &Name> {
        self.parts.iter().flat_map(|part| &part.shards.list).flat_map(|shard| &shard.names)
    }
}
