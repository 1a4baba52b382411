//! Opens a dataset's sources in parallel, each with its format.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use feedline_core::{ErrorKind, Result, option, progress};
use feedline_store::{Object, Store};

use super::coco_root::open_coco;
use super::description::Source;
use super::list_root::open_list;
use super::saved_table::{Reuse, SavedTable};
use crate::annotated::{CocoFormat, is_yaml};
use crate::catalogue::{Catalogue, Given};
use crate::context::Context;
use crate::format::{FileRole, Format};
use crate::lines::table_format;
use crate::list::ListFormat;
use crate::options::OpenOptions;
use crate::selector::Selector;
use crate::shard::Shard;
use crate::splits::Split;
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

/// Opens `sources`. With no `reuse` they are opened afresh: stored indexes are ignored, and damage to one source does
/// not stop the others.
pub fn open_all(
    store: &Store,
    sources: &[Source],
    options: &OpenOptions,
    selectors: &[Selector],
    reuse: Option<Reuse>,
) -> Result<Opened> {
    let catalogue = Catalogue::new(options, selectors)?;
    let context = Context {
        store,
        cancel: &options.cancel.child(),
        selectors,
        classes: options.given_classes(),
        label: options.label.as_deref().filter(|_| !options.labels_by_shard()),
        one_hot: options.one_hot.as_deref(),
        columns: options.columns.as_deref(),
        root: options.root.as_deref(),
        split: options.split.as_deref().map(Split),
        format: options.format.as_deref(),
        has_read_list: false.into(),
        charset: options.encoding.as_deref().map(encoding::by_name).transpose()?,
        afresh: reuse.is_none(),
        contains_samples: &|path| {
            catalogue.given != Some(Given::Folder)
                && catalogue.role(path).is_some_and(|role| role.contains_samples() && role != FileRole::Table)
        },
        shows_progress: options.progress,
        files_listed: progress::counter(options.progress, "listing", "files"),
        warning: OnceLock::new(),
    };
    let saved_table = |source| {
        let may_have_one = Source::file(source).is_none_or(|file| {
            !matches!(catalogue.role(file.location.path()), Some(FileRole::Shard | FileRole::Table))
        });
        reuse.filter(|_| may_have_one).and_then(|_| SavedTable::of(store, source, options, selectors))
    };
    let tables: Vec<_> =
        sources.iter().map(|source| (source, saved_table(source), OnceLock::new())).collect();
    let stages = context.try_each(&tables, |(source, table, stamps)| {
        if let Some(shard) =
            table.as_ref().zip(reuse).and_then(|(table, reuse)| table.load(reuse, context.cancel))
        {
            context.has_read_list.store(true, Ordering::Relaxed);
            return Ok(Stage::Open(Box::new(shard)));
        }
        if let Some(table) = table.as_ref().filter(|_| options.saved_table)
            && let (Some(taken), Source::Folder(root, _)) = (table.stamp_folders(context.cancel)?, source)
        {
            stamps.get_or_init(|| taken);
            // Any listing that the source has is older than the stamps.
            return open_or_identify(&context, &catalogue, options, &Source::Folder(root.clone(), None));
        }
        open_or_identify(&context, &catalogue, options, source)
    })?;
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
    let shards: Vec<_> = shards.into_iter().map(|(_, shard)| shard).collect();
    let has_list = context.has_read_list.load(Ordering::Relaxed) || shards.iter().any(Result::is_err);
    let for_lists = [
        ("root", options.root.is_some()),
        ("columns", options.columns.is_some()),
        ("label", options.one_hot.is_some()),
    ];
    if let (Some(Ok(first)), Some((name, _))) =
        (shards.first(), for_lists.iter().find(|(_, is_given)| *is_given && !has_list))
    {
        let problem =
            format!("it is no label list, so {} does not apply. Name the list as the source", option(name));
        return Err(ErrorKind::Argument.at(&first.location, problem));
    }
    for (shard, (_, table, stamps)) in shards.iter().zip(tables) {
        if let (Ok(shard @ Shard { saved_table: None, .. }), Some(table)) = (shard, table) {
            table
                .update(shard, options.saved_table, stamps.into_inner())
                .unwrap_or_else(|error| context.warn_of_cache(&error));
        }
    }
    Ok(Opened { shards, warning: context.warning.into_inner() })
}

fn open_or_identify(
    context: &Context,
    catalogue: &Catalogue,
    options: &OpenOptions,
    source: &Source,
) -> Result<Stage> {
    let shard = match source {
        Source::File(object) if is_yaml(object.location.path()) => {
            folder::open(context, &object.location.folder(), None, Some(object.location.name()))
        }
        Source::File(object) => {
            let rank = catalogue.rank(context, object)?;
            let name = catalogue.formats[rank].name();
            let coco =
                (name == CocoFormat.name()).then(|| open_coco(context, catalogue, object)).transpose()?;
            match coco {
                Some(Some(shard)) => Ok(shard),
                None if name != ListFormat.name() => return Ok(Stage::Identified(rank)),
                _ if options.is_table => table_format(object.location.path()).open(context, object),
                _ => open_list(context, catalogue, &ListFormat, object),
            }
        }
        Source::Inside(object, path) => {
            let by_name = catalogue.rank_by_name(object.location.path());
            let format = catalogue.formats[by_name.map_or_else(|| catalogue.rank(context, object), Ok)?];
            folder::open_archive(context, &object.location, format.open_archive(context, object)?, path)
        }
        Source::Folder(root, listing) => folder::open(context, root, listing.as_ref(), None),
        Source::Manifests(places) => Err(ErrorKind::Storage
            .at(&places[0], "its manifest has changed since the dataset was pickled. Open the dataset anew")),
        Source::Matches(objects) => folder::open_matches(context, objects),
        Source::Paths { paths, labels } => list::open_paths(context, paths, labels.as_deref()),
    };
    Ok(Stage::Open(Box::new(shard?)))
}
