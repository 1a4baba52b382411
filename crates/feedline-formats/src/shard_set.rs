//! A list of sources, seen as one run of samples.

use feedline_core::{Cancel, Error, ErrorKind, Result};
use feedline_store::{CacheOptions, StorageOptions, Store};
use serde::{Deserialize, Serialize};

use crate::classes::Classes;
use crate::digest::Digest;
use crate::record::Record;
use crate::selector::{Selector, name_different_images};
use crate::shard::Shard;
use crate::source::{self, Opened, Recognised, Source};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OpenOptions {
    pub storage: StorageOptions,
    /// Keep what is fetched from a bucket or a web server on the local disk.
    pub cache: Option<CacheOptions>,
    /// The names of the classes, in the order of their numbers. By default those that are found, sorted.
    pub classes: Option<Vec<String>>,
    /// The column of a label list that holds the label. By default it is found by its heading.
    pub label: Option<String>,
    /// Of a label list, and of a zip's names that are not marked as UTF-8. Without it, what is not UTF-8 is guessed.
    pub encoding: Option<String>,
    /// Show a bar during long work, if standard error is a terminal.
    #[serde(skip)]
    pub progress: bool,
    #[serde(skip)]
    pub cancel: Cancel,
}

pub struct ShardSet {
    pub store: Store,
    /// As they were given, without what the environment added.
    pub options: OpenOptions,
    /// What to open again in another process. Data in memory has none.
    pub sources: Vec<Source>,
    pub list: Vec<Shard>,
    /// Each shard's first sample, and then the total.
    starts: Vec<u64>,
    pub bytes: u64,
    pub digest: u64,
    classes: Classes,
    /// Those that concern no single shard.
    pub warnings: Vec<String>,
}

impl ShardSet {
    /// `fields` tell whether labels are wanted, and which files would be missed if they were left out.
    pub fn open(sources: &[impl AsRef<str>], options: &OpenOptions, fields: &[Selector]) -> Result<Self> {
        let store = Store::new(&options.storage);
        let Recognised { sources, wholes, warnings } =
            source::recognise(&store, sources, fields, &options.cancel)?;
        let mut shards = Self::of_sources(store, sources, options, fields)?;
        shards
            .warnings
            .extend(wholes.into_iter().filter_map(|whole| source::unfinished_pack(&shards.list[whole])));
        shards.warnings.extend(warnings);
        Ok(shards)
    }

    pub fn of_sources(
        store: Store,
        mut sources: Vec<Source>,
        options: &OpenOptions,
        fields: &[Selector],
    ) -> Result<Self> {
        let Opened { shards, warning } = source::open_all(&store, &sources, options, fields, false)?;
        sources.iter_mut().for_each(Source::forget_listing);
        let mut all = Self::new(store, shards.into_iter().collect::<Result<_>>()?, options, fields)?;
        all.sources = sources;
        all.warnings.extend(warning);
        Ok(all)
    }

    pub fn new(
        mut store: Store,
        mut list: Vec<Shard>,
        options: &OpenOptions,
        fields: &[Selector],
    ) -> Result<Self> {
        let mut starts = vec![0];
        list.iter().for_each(|shard| starts.push(starts[starts.len() - 1] + shard.samples));
        let bytes = list.iter().fold(0, |sum: u64, shard| sum.saturating_add(shard.bytes));
        let digest = list.iter().fold(Digest::EMPTY, |digest, shard| digest.then(shard.digest)).sum;
        let (mut warnings, exact_endings) = (Vec::new(), name_different_images(fields));
        list.iter_mut().for_each(|shard| shard.exact_endings = exact_endings);
        let classes = Classes::find(&mut list, options, fields, &mut warnings)?;
        options.cache.iter().for_each(|cache| store.cache_in(cache));
        let options = OpenOptions { cancel: Cancel::default(), ..options.clone() };
        Ok(Self { store, options, sources: Vec::new(), list, starts, bytes, digest, classes, warnings })
    }

    pub fn len(&self) -> u64 {
        self.starts[self.list.len()]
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
        ErrorKind::Data
            .at(&self.list[0].location, format!("it holds no sample{others}. {}", rule(&self.list[0])))
    }

    /// Whether the members come from the caller's own code. Such a shard is always the only one.
    pub fn has_callback(&self) -> bool {
        self.list[0].container.callback().is_some()
    }

    /// The number of the shard that holds `sample`.
    pub fn shard_of(&self, sample: u64) -> usize {
        self.starts.partition_point(|&start| start <= sample) - 1
    }

    /// Overwrites `record` with that of `sample`, and gives its shard's number.
    pub fn locate(&self, sample: u64, record: &mut Record) -> usize {
        let number = self.shard_of(sample);
        self.list[number].container.locate(sample - self.starts[number], record);
        self.classes.label(number, &self.list[number], record);
        number
    }
}

fn rule(shard: &Shard) -> String {
    match (shard.kind, shard.ignored.names.first()) {
        ("tar", _) => {
            "A sample is the files that share a name up to its first dot, such as 0001.jpg and 0001.cls"
                .into()
        }
        (_, Some(first)) => format!(
            "Its {} files, such as {first}, are hidden, have no ending or are of another kind. Check the name",
            shard.ignored.count
        ),
        _ => "Give it at least one".into(),
    }
}
