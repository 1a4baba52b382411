//! The shards of a dataset, seen as one run of samples.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use feedline_core::{Cancel, Error, ErrorKind, Result, each_in_parallel};
use feedline_store::Store;

use crate::classes::Classes;
use crate::digest::Digest;
use crate::options::OpenOptions;
use crate::record::Record;
use crate::selector::{Selector, name_different_images};
use crate::shard::Shard;
use crate::source::{
    Manifests, Opened, Recognised, Reuse, SavedTable, Source, open_all, places_of, recognise,
};
use crate::tar::unfinished_packs;
use crate::tokens::is_token_file;

const INDEXES_AT_ONCE: usize = 32;

pub struct ShardSet {
    pub store: Arc<Store>,
    /// The options as they were given, without what the environment added.
    pub options: OpenOptions,
    /// The sources from which another process can open the same shards. Data in memory has none.
    pub sources: Vec<Source>,
    /// What the fields read that the shards were opened for.
    pub selectors: Vec<Selector>,
    pub list: Vec<Shard>,
    /// Each shard's first sample, and then the total.
    starts: Vec<u64>,
    /// The size that the samples would have in a tar.
    pub bytes: u64,
    /// A hash of the samples' keys, member names and sizes.
    pub digest: u64,
    /// Whether every shard is a table that is stored in units.
    pub are_all_in_units: bool,
    /// Whether the shards fetch their indexes only when those are needed.
    pub is_lazy: bool,
    classes: Classes,
    /// The warnings that concern no single shard.
    pub warnings: Vec<String>,
}

impl ShardSet {
    /// Opens the paths, URLs and patterns in `names`, for fields that read what `selectors` choose.
    pub fn open(names: &[impl AsRef<str>], options: &OpenOptions, selectors: &[Selector]) -> Result<Self> {
        let (store, mut manifests) = (Store::new(&options.storage), Manifests::new(options));
        if let Some(places) = places_of(names)
            && let Some((list, folders)) = manifests.open_alone(&store, &places)?
        {
            let mut shards = Self::new(store, list, options, selectors)?;
            shards.warnings.extend(unfinished_packs(&folders, &shards.list));
            return Ok(Self { sources: vec![Source::Manifests(places)], ..shards });
        }
        let Recognised { sources, folders, warnings } = recognise(&store, names, options, selectors)?;
        let mut shards =
            Self::with_manifests(store, sources, options, selectors, Reuse::of(options), manifests)?;
        shards.warnings.extend(unfinished_packs(&folders, &shards.list));
        shards.warnings.extend(warnings);
        Ok(shards)
    }

    /// Opens sources that have been recognised already.
    pub fn from_sources(
        store: Store,
        sources: Vec<Source>,
        options: &OpenOptions,
        selectors: &[Selector],
        reuse: Reuse,
    ) -> Result<Self> {
        Self::with_manifests(store, sources, options, selectors, reuse, Manifests::new(options))
    }

    fn with_manifests(
        store: Store,
        mut sources: Vec<Source>,
        options: &OpenOptions,
        selectors: &[Selector],
        reuse: Reuse,
        mut manifests: Manifests,
    ) -> Result<Self> {
        let lazy = match &sources[..] {
            [Source::Manifests(places)] => manifests.open_alone(&store, places)?.map(|(list, _)| list),
            _ => manifests.open_confirmed(&store, &sources)?,
        };
        let (list, warning) = match lazy {
            Some(list) => (list, None),
            None => {
                let Opened { shards, warning } = open_all(&store, &sources, options, selectors, Some(reuse))?;
                (shards.into_iter().collect::<Result<_>>()?, warning)
            }
        };
        sources.iter_mut().for_each(Source::forget_listing);
        let mut all = Self::new(store, list, options, selectors)?;
        all.sources = sources;
        all.warnings.extend(warning.into_iter().chain(manifests.warnings));
        Ok(all)
    }

    /// Joins shards that are open, and numbers their classes.
    pub fn new(
        mut store: Store,
        mut list: Vec<Shard>,
        options: &OpenOptions,
        selectors: &[Selector],
    ) -> Result<Self> {
        let mut starts = vec![0];
        list.iter().for_each(|shard| starts.push(starts[starts.len() - 1] + shard.samples));
        let bytes = list.iter().fold(0, |sum: u64, shard| sum.saturating_add(shard.bytes));
        let digest = list.iter().fold(Digest::default(), |digest, shard| digest.then(shard.digest)).sum;
        let (mut warnings, exact_endings) = (Vec::new(), name_different_images(selectors));
        list.iter_mut().for_each(|shard| shard.exact_endings = exact_endings);
        let is_lazy = list.iter().any(|shard| !shard.container.is_loaded());
        let classes = Classes::new(&mut list, options, selectors, &mut warnings)?;
        options.cache.iter().for_each(|cache| store.cache_in(cache));
        let options = OpenOptions { cancel: Cancel::default(), ..options.clone() };
        let are_all_in_units = list.iter().all(|shard| shard.units.is_some());
        let (store, selectors) = (Arc::new(store), selectors.to_vec());
        Ok(Self {
            store,
            options,
            sources: Vec::new(),
            selectors,
            list,
            starts,
            bytes,
            digest,
            are_all_in_units,
            is_lazy,
            classes,
            warnings,
        })
    }

    /// A set of the same samples, which `list` reads through this one.
    pub(crate) fn with_shards(&self, list: Vec<Shard>, digest: u64, classes: &[String]) -> Self {
        Self {
            store: self.store.clone(),
            options: self.options.clone(),
            sources: self.sources.clone(),
            selectors: self.selectors.clone(),
            list,
            starts: self.starts.clone(),
            bytes: self.bytes,
            digest,
            are_all_in_units: self.are_all_in_units,
            is_lazy: self.is_lazy,
            classes: Classes::named(classes),
            warnings: self.warnings.clone(),
        }
    }

    /// A set of other samples, which `shard` makes from this one's.
    pub(crate) fn derived(&self, shard: Shard, digest: u64) -> Self {
        let (starts, bytes) = (vec![0, shard.samples], shard.bytes);
        Self { starts, bytes, ..self.with_shards(vec![shard], digest, &[]) }
    }

    /// Whether every shard is a token file.
    pub fn are_token_files(&self) -> bool {
        self.list.iter().all(is_token_file)
    }

    /// The samples of shard number `shard`.
    pub fn samples_of(&self, shard: usize) -> Range<u64> {
        self.starts[shard]..self.starts[shard + 1]
    }

    /// Saves the shards' tables if it can, so that another process on this machine need not list the sources.
    pub fn save_tables(&self) {
        // A shard that is a class has a label which its source lacks.
        for (source, shard) in self.sources.iter().zip(&self.list).filter(|_| !self.options.labels_by_shard())
        {
            let table = SavedTable::of(&self.store, source, &self.options, &self.selectors);
            let _ = table.filter(|table| !table.holds(shard)).map(|table| table.update(shard, true, None));
        }
    }

    pub fn len(&self) -> u64 {
        self.starts[self.list.len()]
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The classes' names in the order of their numbers. It is empty if the data has only numbers.
    pub fn class_names(&self) -> &[String] {
        &self.classes.names
    }

    /// The stored samples that are only a stray file, such as a licence in a tar of class folders, in order.
    pub fn strays(&self) -> &[u64] {
        &self.classes.strays
    }

    /// The error for a set that holds no sample.
    pub fn empty_error(&self) -> Error {
        let others = if self.list.len() > 1 { ", nor does any other source" } else { "" };
        let Shard { location, empty_advice, ignored, .. } = &self.list[0];
        let advice = match (*empty_advice, ignored.names.first()) {
            (Some(advice), _) => advice.into(),
            (None, Some(first)) => format!(
                "Its {} files, such as {first}, are hidden, have no ending or are of another kind. Check the name",
                ignored.count
            ),
            (None, None) => "Give it at least one".into(),
        };
        ErrorKind::Data.at(location, format!("it holds no sample{others}. {advice}"))
    }

    /// Whether the members come from the caller's own code. Such a shard is always the only one.
    #[inline]
    pub fn has_callback(&self) -> bool {
        self.list[0].container.callback().is_some()
    }

    /// The number of the shard that holds `sample`. Packed rows of later rounds lie beyond the end, in the only shard.
    #[inline]
    pub fn shard_of(&self, sample: u64) -> usize {
        self.starts[..self.list.len()].partition_point(|&start| start <= sample) - 1
    }

    /// Overwrites `record` with that of `sample`, and gives its shard's number.
    #[inline]
    pub fn locate(&self, sample: u64, record: &mut Record, cancel: &Cancel) -> Result<usize> {
        let number = self.shard_of(sample);
        self.list[number].container.try_locate(sample - self.starts[number], record, cancel)?;
        self.classes.label(number, &self.list[number], record);
        Ok(number)
    }

    /// The number of the shard that holds `sample`, if its index has yet to be fetched.
    pub fn unloaded(&self, sample: u64) -> Option<usize> {
        Some(self.shard_of(sample)).filter(|&number| !self.list[number].container.is_loaded())
    }

    /// Fetches the indexes of these shards, many at a time. A shard that has changed is reported only when it is read.
    pub fn prefetch_indexes(&self, numbers: BTreeSet<usize>, cancel: &Cancel) -> Result<()> {
        let cancel = &cancel.child();
        each_in_parallel(&Vec::from_iter(numbers), INDEXES_AT_ONCE, cancel, |&number| {
            match self.list[number].container.load(cancel) {
                Err(error) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::NotFound) => Ok(()),
                loaded => loaded,
            }
        })
    }
}
