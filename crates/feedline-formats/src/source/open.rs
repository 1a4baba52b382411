//! Opens a dataset's sources in parallel, each with its format.

use std::sync::OnceLock;

use feedline_core::{Result, progress};
use feedline_store::{Object, Store};

use super::description::Source;
use crate::catalogue::Catalogue;
use crate::context::Context;
use crate::format::FileRole;
use crate::options::OpenOptions;
use crate::selector::Selector;
use crate::shard::Shard;
use crate::{encoding, folder, list};

pub struct Opened {
    /// A result for each source. An error appears here only if the sources were opened `afresh`.
    pub shards: Vec<Result<Shard>>,
    /// A warning that concerns no single source, such as that the cache cannot be written.
    pub warning: Option<String>,
}

/// How far a source has been opened.
enum Stage {
    Open(Box<Shard>),
    /// A file waits to be opened with the others of its format, which has this rank in the catalogue.
    Identified(usize),
}

/// Opens `sources`. With `afresh`, stored indexes are ignored, and damage to one source does not stop the others.
pub fn open_all(
    store: &Store,
    sources: &[Source],
    options: &OpenOptions,
    selectors: &[Selector],
    afresh: bool,
) -> Result<Opened> {
    let catalogue = Catalogue::new(&options.formats);
    let context = Context {
        store,
        cancel: &options.cancel.child(),
        selectors,
        classes: options.classes.as_deref(),
        label: options.label.as_deref(),
        charset: options.encoding.as_deref().map(encoding::by_name).transpose()?,
        afresh,
        contains_samples: &|path| catalogue.role(path).is_some_and(FileRole::contains_samples),
        shows_progress: options.progress,
        files_listed: progress::counter(options.progress, "listing", "files"),
        warning: OnceLock::new(),
    };
    let stages = context.try_each(sources, |source| open_or_identify(&context, &catalogue, source))?;
    let mut shards = Vec::with_capacity(sources.len());
    let mut files_by_format = vec![Vec::new(); catalogue.formats.len()];
    for (at, stage) in stages.into_iter().enumerate() {
        match stage {
            Ok(Stage::Open(shard)) => shards.push((at, Ok(*shard))),
            Ok(Stage::Identified(rank)) => {
                files_by_format[rank].extend(sources[at].file().map(|file| (at, file)))
            }
            Err(error) => shards.push((at, Err(error))),
        }
    }
    // Shards head the catalogue and can take long to index. Going backwards, the other files' errors need not wait.
    for (format, files) in catalogue.formats.iter().zip(files_by_format).rev() {
        let (positions, files): (Vec<usize>, Vec<&Object>) = files.into_iter().unzip();
        if !files.is_empty() {
            shards.extend(positions.into_iter().zip(format.open_many(&context, &files)?));
        }
    }
    shards.sort_by_key(|(at, _)| *at);
    let shards = shards.into_iter().map(|(_, shard)| shard).collect();
    Ok(Opened { shards, warning: context.warning.into_inner() })
}

fn open_or_identify(context: &Context, catalogue: &Catalogue, source: &Source) -> Result<Stage> {
    let rank = |object: &Object| match catalogue.rank_by_name(object.location.path()) {
        Some(rank) => Ok(rank),
        None => catalogue.rank_by_start(context, object),
    };
    let shard = match source {
        Source::File(object) => return rank(object).map(Stage::Identified),
        Source::Inside(object, path) => catalogue.formats[rank(object)?].open_inside(context, object, path),
        Source::Folder(root, listing) => folder::open(context, root, listing.as_ref()),
        Source::Matches(objects) => folder::open_matches(context, objects),
        Source::Paths { paths, labels } => list::open_paths(context, paths, labels.as_deref()),
    };
    Ok(Stage::Open(Box::new(shard?)))
}
