//! An immutable description of samples and of what to take from each.

mod labels;
mod make;
mod recipe;
mod selection;
mod split;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Pool, Result, printable};
use feedline_image::{Pipeline, Toning};
use feedline_order::{Blocks, Draw, Extent, LastBatch, Order, Source, apportion, hash};
use feedline_store::OpenFiles;

use crate::assembly::Assembly;
use crate::batch::{Batch, Origin};
use crate::dataset::selection::Selection;
use crate::field::Field;
use crate::record::Record;
use crate::sample::Decoder;
use crate::shard::ShardInfo;
use crate::shards::Shards;

pub use self::make::Held;
pub use self::split::SplitBy;

/// Some or all of the samples of some shards.
#[derive(Clone)]
pub(crate) struct Part {
    pub shards: Arc<Shards>,
    pub fields: Vec<Field>,
    selection: Arc<Selection>,
    /// Samples that it supplies to an epoch.
    pub quota: u64,
}

impl Part {
    pub fn len(&self) -> u64 {
        self.selection.len()
    }

    pub fn extent(&self) -> Extent {
        let bytes = u128::from(self.shards.bytes) * u128::from(self.len()) / u128::from(self.shards.len());
        Extent { samples: self.len(), bytes: bytes as u64 }
    }

    /// The number that `sample` has among all the shards' samples.
    pub fn stored(&self, sample: u64) -> u64 {
        self.selection.get(sample)
    }

    /// The same with nothing left out.
    fn whole(&self) -> Self {
        Self {
            selection: Arc::new(Selection::without(self.shards.len(), &self.shards.classes.strays)),
            ..self.clone()
        }
    }

    /// Overwrites `record` with that of `sample`, and gives its shard's number.
    pub fn locate(&self, sample: u64, record: &mut Record) -> usize {
        self.shards.locate(self.selection.get(sample), record)
    }
}

/// Cloning is cheap, and clones share their indexes.
#[derive(Clone)]
pub struct Dataset {
    /// More than one makes a mix.
    pub(crate) parts: Arc<[Part]>,
}

impl Dataset {
    /// Gives each dataset an exact share of every epoch, in proportion to its weight.
    ///
    /// `epoch_size` defaults to the sum of their lengths.
    pub fn mix(datasets: &[Dataset], weights: &[f64], epoch_size: Option<u64>) -> Result<Self> {
        let wrong = |problem: String| Err(ErrorKind::Argument.at("mix", problem));
        if datasets.len() != weights.len() || datasets.is_empty() {
            return wrong(format!(
                "there are {} datasets and {} weights. Give one weight for each",
                datasets.len(),
                weights.len()
            ));
        }
        if !weights.iter().all(|weight| weight.is_finite() && *weight >= 0.0)
            || weights.iter().all(|&weight| weight == 0.0)
        {
            return wrong(format!(
                "weights must be finite, not negative and not all zero, unlike {weights:?}"
            ));
        }
        let total = epoch_size.unwrap_or_else(|| datasets.iter().map(Self::len).sum());
        if !(1..1 << 62).contains(&total) {
            return wrong(format!("epoch_size must be at least 1 and below 2**62, not {total}"));
        }
        let mut parts: Vec<Part> = Vec::new();
        for (at, (dataset, quota)) in datasets.iter().zip(apportion(total, weights)).enumerate() {
            let part = dataset.plain("mix")?;
            let first = &parts.first().unwrap_or(part).fields;
            if part.fields.len() != first.len() || !part.fields.iter().zip(first).all(|(a, b)| a.fits(b)) {
                return wrong(format!(
                    "the fields of dataset {at} give other types than those of dataset 0. Give all the same kinds of field"
                ));
            }
            if weights[at] > 0.0 && part.len() == 0 {
                return wrong(format!("dataset {at} is empty. Leave it out"));
            }
            if weights[at] > 0.0 && quota == 0 {
                return wrong(format!(
                    "dataset {at} would get no sample of an epoch of {total}. Raise its weight or epoch_size"
                ));
            }
            parts.push(Part { quota, ..part.clone() });
        }
        Ok(Self { parts: parts.into() })
    }

    /// Samples in an epoch.
    pub fn len(&self) -> u64 {
        self.parts.iter().map(|part| part.quota).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A hash of the keys and member sizes, the selection and the quotas. Where the data lies is no part of it.
    pub fn identity(&self) -> String {
        let words: Vec<_> = self
            .parts
            .iter()
            .flat_map(|part| [part.shards.digest, part.selection.digest(), part.quota])
            .collect();
        format!("{:016x}", hash(&words))
    }

    /// Every shard that was opened, whether or not a selection draws on it.
    pub fn shards(&self) -> Vec<ShardInfo> {
        self.parts.iter().flat_map(|part| &part.shards.list).map(|shard| shard.info()).collect()
    }

    /// What opening found that the user should hear of.
    pub fn warnings(&self) -> Vec<String> {
        let general = self.parts.iter().flat_map(|part| part.shards.warnings.clone());
        general.chain(self.shards().into_iter().flat_map(|shard| shard.warnings)).collect()
    }

    /// What has gone wrong since, without stopping the work: with the cache, for one. Each is given once.
    pub fn take_warnings(&self) -> Vec<String> {
        self.parts.iter().filter_map(|part| part.shards.store.take_warning()).collect()
    }

    /// The names of the members in the shards, sorted.
    pub fn member_names(&self) -> Vec<&str> {
        let shards = self.parts.iter().flat_map(|part| &part.shards.list);
        shards
            .flat_map(|shard| &shard.names)
            .filter(|name| !name.hidden)
            .map(|name| name.text.as_str())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// Sample `index` as a batch of one, augmented as an unshuffled loader with seed 0 does it in epoch 0.
    pub fn get(&self, index: u64, cancel: &Cancel) -> Result<Batch> {
        Ok(self.get_each(&[index], 0, cancel)?.remove(0))
    }

    /// The same for each of `indices`, and for a loader with `seed`. An index that is repeated draws anew.
    #[doc(hidden)]
    pub fn get_each(&self, indices: &[u64], seed: u64, cancel: &Cancel) -> Result<Vec<Batch>> {
        let files = OpenFiles::default();
        let mut decoder = Decoder::new(&files, cancel)?;
        let mut repeats = HashMap::new();
        let get = |&index: &u64| {
            if index >= self.len() {
                return Err(ErrorKind::OutOfRange
                    .error(format!("index {index} is outside a dataset of {} samples", self.len())));
            }
            cancel.check()?;
            let mut draw = self.draw(index, seed);
            if let repeat @ 1.. = *repeats.entry(index).and_modify(|count| *count += 1).or_insert(0) {
                draw.seed = hash(&[draw.seed, repeat]);
            }
            Ok(Batch { step: index, ..self.decode(draw, &mut decoder)? })
        };
        indices.iter().map(get).collect()
    }

    /// Whether a field has a random transform.
    #[doc(hidden)]
    pub fn is_augmented(&self) -> bool {
        self.parts.iter().flat_map(|part| &part.fields).filter_map(Field::pipeline).any(Pipeline::is_random)
    }

    /// The same samples with uint8 images where that can be, and for each field what is then left to do to it.
    #[doc(hidden)]
    pub fn untoned(&self) -> (Self, Vec<Option<Toning>>) {
        let split = |field: &Field| match field {
            Field::Image { member, pipeline } => pipeline
                .untoned()
                .map(|(pipeline, toning)| (Field::Image { member: member.clone(), pipeline }, toning)),
            _ => None,
        };
        // The rows of a column are toned together, so the datasets of a mix must agree.
        let shared = |at: usize| {
            let each = self.parts.iter().map(|part| split(&part.fields[at]).map(|(_, toning)| toning));
            each.reduce(|first, other| first.filter(|first| Some(first) == other.as_ref())).flatten()
        };
        let tonings: Vec<_> = (0..self.fields().len()).map(shared).collect();
        let choose = |(field, toning): (&Field, &Option<Toning>)| {
            toning.as_ref().and(split(field)).map_or_else(|| field.clone(), |(untoned, _)| untoned)
        };
        (self.with_fields(|part| part.fields.iter().zip(&tonings).map(choose).collect()), tonings)
    }

    /// Sample `index` in epoch 0 of an unshuffled loader.
    pub(crate) fn draw(&self, index: u64, seed: u64) -> Draw {
        let blocks = vec![Blocks::FULL_SHUFFLE; self.parts.len()];
        Order::new(self.sources(&blocks), 1, LastBatch::Short, false, seed, 0).nth(index)
    }

    pub(crate) fn decode(&self, draw: Draw, decoder: &mut Decoder) -> Result<Batch> {
        let (origin, part) = (Origin { slot: 0, draw, attempt: None }, &self.parts[draw.source]);
        let assembly = Assembly::new(part.fields.len(), 1, Pool::new(0));
        assembly.fill(0, |slot| decoder.decode(part, origin, None, slot));
        assembly.finish(&part.fields, 0, 0)
    }

    /// The samples at `indices`, in storage order. An index that is given twice counts twice.
    pub fn select(&self, mut indices: Vec<u64>) -> Result<Self> {
        let part = self.plain("select")?;
        indices.sort_unstable();
        if let Some(index) = indices.last().filter(|&&index| index >= part.len()) {
            return Err(ErrorKind::OutOfRange
                .at("select", format!("index {index} is outside a dataset of {} samples", part.len())));
        }
        Ok(Self::of(part, indices.into_iter().map(|index| part.selection.get(index)).collect()))
    }

    /// `url: key` of a row of `batch`, for messages.
    #[doc(hidden)]
    pub fn describe(&self, batch: &Batch, row: usize) -> String {
        let (url, key) = self.name_of(batch.origins[row].draw);
        format!("{}: {}", printable(url), printable(key))
    }

    pub(crate) fn name_of(&self, draw: Draw) -> (String, Vec<u8>) {
        let (part, mut record) = (&self.parts[draw.source], Record::default());
        let shard = part.locate(draw.sample, &mut record);
        (part.shards.list[shard].location.url(), record.key)
    }

    pub(crate) fn fields(&self) -> &[Field] {
        &self.parts[0].fields
    }

    /// The mean stored size of an epoch's samples, and at least 1.
    pub(crate) fn sample_bytes(&self) -> u64 {
        let bytes = |part: &Part| part.extent().bytes as f64 * part.quota as f64 / part.len().max(1) as f64;
        (self.parts.iter().map(bytes).sum::<f64>() / self.len() as f64).max(1.0) as u64
    }

    pub(crate) fn sources(&self, blocks: &[Blocks]) -> Vec<Source> {
        self.parts
            .iter()
            .zip(blocks)
            .map(|(part, &blocks)| Source { len: part.len(), quota: part.quota, blocks })
            .collect()
    }

    /// Itself if it has pictures, and else its samples undecoded.
    #[doc(hidden)]
    pub fn raw_unless_images(self) -> Self {
        let mut names = self.parts.iter().flat_map(|part| &part.shards.list).flat_map(|shard| &shard.names);
        if names.any(|name| name.is_image) { self } else { self.with_fields(|_| vec![Field::Raw]) }
    }

    /// The same samples with other fields.
    pub(crate) fn with_fields(&self, fields: impl Fn(&Part) -> Vec<Field>) -> Self {
        Self { parts: self.parts.iter().map(|part| Part { fields: fields(part), ..part.clone() }).collect() }
    }

    fn of(part: &Part, selection: Selection) -> Self {
        Self {
            parts: Arc::new([Part {
                quota: selection.len(),
                selection: Arc::new(selection),
                ..part.clone()
            }]),
        }
    }

    /// The one part of a dataset that is not a mix.
    fn plain(&self, action: &str) -> Result<&Part> {
        match &self.parts[..] {
            [part] if part.quota == part.len() => Ok(part),
            _ => Err(ErrorKind::Argument.at(
                action,
                "a mix has other samples in each epoch, so it cannot be split, selected from or mixed again. \
                 Do that to its datasets, and mix last",
            )),
        }
    }
}
