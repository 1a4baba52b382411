//! The ways to make a dataset.

use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_formats::{OpenOptions, Reuse, Sequence, ShardSet, Source, Values, in_memory};
use feedline_store::{Location, Store};

use super::definition::Dataset;
use super::part::Part;
use crate::fields::catalogue::Field;
use crate::fields::set::FieldSet;

/// Samples that the caller supplies, for [`Dataset::from_held`]. `Held` is another name for this type.
#[derive(Clone)]
pub enum InMemory {
    /// Members by name, each with a row for every sample.
    Columns(Vec<(String, Values)>),
    /// Code that gives one sample at a time.
    Sequence(Arc<dyn Sequence>),
}

impl InMemory {
    pub(crate) fn shards(self, options: &OpenOptions) -> Result<ShardSet> {
        let shard = match self {
            Self::Columns(columns) => in_memory::from_arrays(columns)?,
            Self::Sequence(sequence) => in_memory::from_sequence(sequence),
        };
        ShardSet::new(Store::new(&options.storage), vec![shard], options, &[])
    }
}

impl Dataset {
    /// Opens tar shards, tables, zips, folders, label lists, or IDX or CIFAR files. Tars with no index get one.
    ///
    /// A source is a path or a URL, a brace pattern or a glob.
    pub fn open(sources: &[impl AsRef<str>], fields: Vec<Field>, options: &OpenOptions) -> Result<Self> {
        let fields = FieldSet::new(fields)?;
        Self::of_shards(ShardSet::open(sources, options, &fields.selectors)?, fields, &options.cancel)
    }

    /// Opens local `files` by their very names, which are no patterns.
    pub(crate) fn open_files(files: &[Location], fields: Vec<Field>, options: &OpenOptions) -> Result<Self> {
        let (fields, store) = (FieldSet::new(fields)?, Store::new(&options.storage));
        let sources = files
            .iter()
            .map(|file| store.stat(file, &options.cancel).map(Source::File))
            .collect::<Result<_>>()?;
        Self::of_shards(
            ShardSet::from_sources(store, sources, options, &fields.selectors, Reuse::Never)?,
            fields,
            &options.cancel,
        )
    }

    /// A dataset with one sample for each of `paths`, in that order. A label is a number or a class's name.
    pub fn from_files(
        paths: &[impl AsRef<str>],
        labels: Option<Vec<String>>,
        fields: Vec<Field>,
        options: &OpenOptions,
    ) -> Result<Self> {
        let count = labels.as_ref().map_or(paths.len(), Vec::len);
        if paths.is_empty() || count != paths.len() {
            let problem = format!(
                "there are {} paths and {count} labels. Give at least one path, and a label for each",
                paths.len()
            );
            return Err(ErrorKind::Argument.at("from_files", problem));
        }
        let store = Store::new(&options.storage);
        let paths = paths
            .iter()
            .map(|path| Ok(store.pin(Location::parse(path.as_ref())?, &options.cancel)?.url_with_secrets()))
            .collect::<Result<_>>()?;
        let (fields, sources) = (FieldSet::new(fields)?, vec![Source::Paths { paths, labels }]);
        Self::of_shards(
            ShardSet::from_sources(store, sources, options, &fields.selectors, Reuse::of(options))?,
            fields,
            &options.cancel,
        )
    }

    /// A dataset of samples that lie in memory, or that the caller's own code gives.
    pub fn from_held(samples: InMemory, fields: Vec<Field>, options: &OpenOptions) -> Result<Self> {
        Self::of_shards(samples.shards(options)?, FieldSet::new(fields)?, &options.cancel)
    }

    pub(crate) fn of_shards(shards: ShardSet, fields: FieldSet, cancel: &Cancel) -> Result<Self> {
        let part = Part::whole(Arc::new(shards), fields);
        if part.len() == 0 {
            return Err(part.shards.empty_error());
        }
        let mut data = Self { parts: Arc::new([part.labelled(cancel)?]) };
        data.complete_fields(cancel).map(|()| data)
    }
}
