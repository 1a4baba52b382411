//! The ways to make a dataset.

use std::sync::Arc;

use feedline_core::{ErrorKind, Result};
use feedline_store::{Location, Store};

use super::selection::Selection;
use super::{Dataset, Part};
use crate::field::Field;
use crate::shard::Shard;
use crate::shards::{OpenOptions, Shards};
use crate::source::{self, Sequence, Source, Values};
use crate::views;

/// Samples that the caller holds.
#[derive(Clone)]
pub enum Held {
    /// Members by name, each with a row for every sample.
    Columns(Vec<(String, Values)>),
    Sequence(Arc<dyn Sequence>),
}

impl Held {
    pub(super) fn shards(self, options: &OpenOptions) -> Result<Shards> {
        let shard = match self {
            Self::Columns(columns) => source::of_columns(&source::place("<arrays>"), "arrays", columns)?,
            Self::Sequence(sequence) => source::of_sequence(sequence),
        };
        Shards::new(Store::new(&options.storage), vec![shard], options, &[])
    }
}

fn checked(fields: Vec<Field>) -> Result<Vec<Field>> {
    if fields.is_empty() {
        return Err(
            ErrorKind::Argument.error("fields is empty. Name at least one, or leave it out for raw samples")
        );
    }
    views::check(&fields)?;
    fields.into_iter().map(Field::checked).collect()
}

impl Dataset {
    /// Opens tar shards, zips, folders, label lists, or IDX or CIFAR files. Tars with no index get one.
    ///
    /// A source is a path or a URL, a brace pattern or a glob.
    pub fn open(sources: &[impl AsRef<str>], fields: Vec<Field>, options: &OpenOptions) -> Result<Self> {
        let fields = checked(fields)?;
        Self::of_shards(Shards::open(sources, options, &fields)?, fields)
    }

    /// One sample for each of `paths`, in that order. A label is a number or a class's name.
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
        let paths = paths
            .iter()
            .map(|path| Ok(Location::parse(path.as_ref())?.url_with_secrets()))
            .collect::<Result<_>>()?;
        let (fields, sources) = (checked(fields)?, vec![Source::Paths { paths, labels }]);
        Self::of_shards(Shards::of_sources(Store::new(&options.storage), sources, options, &fields)?, fields)
    }

    /// Samples that lie in memory, or that the caller's own code gives.
    pub fn from_held(held: Held, fields: Vec<Field>, options: &OpenOptions) -> Result<Self> {
        Self::of_shards(held.shards(options)?, checked(fields)?)
    }

    pub(crate) fn of_shards(shards: Shards, fields: Vec<Field>) -> Result<Self> {
        let selection = Arc::new(Selection::without(shards.len(), &shards.classes.strays));
        if selection.len() == 0 {
            let first = &shards.list[0];
            let others = if shards.list.len() > 1 { ", nor does any other source" } else { "" };
            return Err(
                ErrorKind::Data.at(&first.location, format!("it holds no sample{others}. {}", rule(first)))
            );
        }
        Ok(Self {
            parts: Arc::new([Part { shards: Arc::new(shards), fields, quota: selection.len(), selection }]),
        })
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
