//! Opening sources, many at a time.

use std::collections::HashSet;
use std::io::Read;
use std::sync::OnceLock;

use feedline_core::path::{common_folder, folder_of, has_ending, parts};
use feedline_core::{ErrorKind, IO_THREADS, Limit, Result, each_in_parallel, memory, printable, progress};
use feedline_store::{Entry, Listing, Location, Object, OpenFiles, Stamp, Store};
use indicatif::ProgressBar;

use super::table::{File, Files, Stored};
use super::tree::{Remarks, Shape, Tree};
use super::{Context, Kind, Source, cifar, idx, list, zip};
use crate::encoding;
use crate::names::is_junk;
use crate::selector::Selector;
use crate::shard::Shard;
use crate::shard_set::OpenOptions;
use crate::tar::Indexer;

pub struct Opened {
    /// One for each source. Only a fault in a source's own data is kept here; any other ends the work.
    pub shards: Vec<Result<Shard>>,
    /// About the cache.
    pub warning: Option<String>,
}

/// With `afresh`, tars are scanned whatever indexes exist, and damage to one does not stop the others.
pub fn open_all(
    store: &Store,
    sources: &[Source],
    options: &OpenOptions,
    fields: &[Selector],
    afresh: bool,
) -> Result<Opened> {
    let cancel = options.cancel.child();
    let charset = options.encoding.as_deref().map(encoding::by_name).transpose()?;
    let files = progress::counter(options.progress, "listing", "files");
    let context = Context {
        store,
        options,
        fields,
        cancel: &cancel,
        charset,
        files: &files,
        unseen: ProgressBar::hidden(),
    };
    let mut indexer = Indexer::new(store, &cancel);
    indexer.afresh = afresh;

    let slots: Vec<OnceLock<Result<Shard>>> = sources.iter().map(|_| OnceLock::new()).collect();
    let missing = || sources.iter().zip(&slots).filter(|(_, slot)| slot.get().is_none()).collect::<Vec<_>>();
    let fill = |open: &(dyn Fn(&Source) -> Result<Option<Shard>> + Sync)| {
        each_in_parallel(&missing(), IO_THREADS, &cancel, |(source, slot)| {
            match open(source).transpose() {
                Some(Err(error)) if !afresh || error.kind() != ErrorKind::Data => return Err(error),
                Some(outcome) => _ = slot.set(outcome),
                None => {}
            }
            Ok(())
        })
    };
    fill(&|source| open_unless_tar(&context, &indexer, source))?;
    files.finish_and_clear();

    fn tar(source: &Source) -> &Object {
        if let Source::File(object) = source { object } else { unreachable!("only tars are left") }
    }
    indexer.scans = missing().len().clamp(1, IO_THREADS);
    let bytes = missing().iter().map(|(source, _)| tar(source).size).sum();
    indexer.progress = progress::bytes(options.progress && bytes > 0, "indexing", bytes);
    // Ranks on one machine first take the shards that no other has begun, and only then wait.
    fill(&|source| indexer.open(tar(source), false))?;
    fill(&|source| indexer.open(tar(source), true))?;
    let shards = slots.into_iter().map(|slot| slot.into_inner().expect("waiting always gives a shard"));
    Ok(Opened { shards: shards.collect(), warning: indexer.warning.into_inner() })
}

/// `None` is a tar that has to be indexed.
fn open_unless_tar(context: &Context, indexer: &Indexer, source: &Source) -> Result<Option<Shard>> {
    let shard = match source {
        Source::File(object) => {
            match Kind::of_name(object.location.path()).map_or_else(|| sniff(context, object), Ok)? {
                Kind::Tar => return indexer.cached(object),
                Kind::Zip => open_zip(context, object, ""),
                Kind::List => list::open(context, object),
                Kind::Idx => idx::open(context, object),
                Kind::Cifar => cifar::open(context, object),
                Kind::Image => list::of_paths(context, &[object.location.url_with_secrets()], None),
            }
        }
        Source::Inside(object, inner) => open_zip(context, object, inner),
        Source::Folder(root, Some(listing)) => {
            room_for_entries(root, listing.files.iter().map(|file| &file.path[..]))?;
            open_folder(context, root, listing.clone())
        }
        Source::Folder(root, None) => open_folder(context, root, context.store.list(root, context.cancel)?),
        Source::Matches(objects) => {
            let first = &objects[0].location;
            let shared = objects.iter().fold(folder_of(first.path()), |folder, object| {
                common_folder(folder, object.location.path())
            });
            // One folder more, which may be a class's.
            let shared = folder_of(shared.strip_suffix(b"/").unwrap_or(shared))
                .len()
                .max(usize::from(first.is_local()));
            room_for_entries(first, objects.iter().map(|object| object.location.path()))?;
            let entry = |object: &Object| Entry {
                path: object.location.path()[shared..].to_vec(),
                stamp: Ok(object.clone().into()),
            };
            of_entries(context, &first.truncated(shared), objects.iter().map(entry).collect(), Shape::Matches)
        }
        Source::Paths { paths, labels } => list::of_paths(context, paths, labels.as_deref()),
    };
    shard.map(Some)
}

/// Fails unless there is memory for an entry, with its version, for each of `paths`.
fn room_for_entries<'a>(place: &Location, paths: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let bytes = paths.map(|path| path.len() + 96 + size_of::<Entry>()).sum();
    memory::check(bytes).map_err(|problem| ErrorKind::Data.at(place, problem))
}

/// For a name that says nothing. What is not known is taken for a tar, whose scan then explains.
fn sniff(context: &Context, object: &Object) -> Result<Kind> {
    let mut start = Vec::new();
    // Damage is for the reader of its kind to report.
    context.stream(object, |stream| Ok(stream.take(512).read_to_end(&mut start).is_ok()))?;
    Ok(match &start[..] {
        _ if start.get(257..262) == Some(b"ustar") => Kind::Tar,
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] => Kind::Zip,
        _ if idx::has_magic(&start) => Kind::Idx,
        _ if has_ending(object.location.path(), &["bin"]) => Kind::Cifar,
        _ if feedline_image::is_image(&start) => Kind::Image,
        _ => Kind::Tar,
    })
}

fn open_folder(context: &Context, root: &Location, Listing { mut files, folders }: Listing) -> Result<Shard> {
    context.counted(files.len() as u64);
    let below = context.store.walk(root, folders.clone(), &|count| context.counted(count), context.cancel)?;
    memory::reserve(&mut files, below.len()).map_err(|problem| ErrorKind::Data.at(root, problem))?;
    files.extend(below);
    let mut shard = of_entries(context, root, files, Shape::Folder)?;
    let classes: HashSet<_> = shard.labels.iter().map(String::as_bytes).collect();
    let unused = |folder: &&Vec<u8>| {
        !is_junk(folder) && !classes.contains(folder.strip_suffix(b"/").unwrap_or(folder))
    };
    let empty: Vec<_> = folders.iter().filter(unused).collect();
    let tops_are_classes = shard.labels.len() > 1
        && folders.iter().filter(|folder| !is_junk(folder)).count() == empty.len() + shard.labels.len();
    if let Some(first) = empty.iter().min().filter(|_| tops_are_classes && context.options.classes.is_none())
    {
        shard.warnings.push(format!(
            "{} holds no sample, so it is no class and has no number. To keep its number, give classes=",
            printable(first)
        ));
    }
    Ok(shard)
}

fn of_entries(context: &Context, root: &Location, entries: Vec<Entry>, shape: Shape) -> Result<Shard> {
    let file = |Entry { path, stamp }| match stamp {
        Ok(Stamp { size, version, .. }) => File { path, size, stored: Stored::Object(version) },
        Err(error) => File { path, size: 0, stored: Stored::Faulty(error) },
    };
    let read = |file: &File| match &file.stored {
        Stored::Object(version) => context.read(&Object {
            location: root.join(&file.path),
            size: file.size,
            version: version.clone(),
            modified: None,
        }),
        Stored::Faulty(error) => Err(*error.clone()),
        Stored::Zip(_) => unreachable!("a folder's files are in no zip"),
    };
    memory::check(entries.len() * size_of::<File>()).map_err(|problem| ErrorKind::Data.at(root, problem))?;
    let tree = Tree { context, root, files: entries.into_iter().map(file).collect(), shape, read: &read };
    let (builder, Remarks { ignored, warnings }) = tree.samples(None)?;
    let kind = if shape == Shape::Folder { "folder" } else { "files" };
    Ok(Shard { ignored, warnings, ..builder.finish(kind, |table| Files { root: root.clone(), table }) })
}

/// `inner` is a folder or a label list in it, or empty.
fn open_zip(context: &Context, object: &Object, inner: &str) -> Result<Shard> {
    let (zip::Directory { mut files, links, warning }, place) =
        (zip::files(context, object)?, &object.location);
    let (mut root, mut list) = (place.clone(), None);
    if !inner.is_empty() {
        // The user need not know of a wrapping folder.
        let top = files
            .iter()
            .find(|file| !is_junk(&file.path))
            .and_then(|file| parts(&file.path).next())
            .unwrap_or_default();
        let holds = |path: &[u8], file: &File| {
            file.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
        };
        let found = [inner.into(), [top, b"/", inner.as_bytes()].concat()]
            .into_iter()
            .find(|path: &Vec<u8>| files.iter().any(|file| holds(path, file)));
        let path = found
            .ok_or_else(|| ErrorKind::NotFound.at(place, format!("it holds no {inner:?}. Check the name")))?;
        if files.iter().any(|file| file.path == path) {
            list = Some(path);
        } else {
            files.retain(|file| holds(&path, file));
            files.iter_mut().for_each(|file| drop(file.path.drain(..=path.len())));
            root = place.join(&path);
        }
    }
    let read = |file: &File| {
        let zipped = match &file.stored {
            Stored::Zip(zipped) => zipped,
            Stored::Faulty(error) => return Err(*error.clone()),
            Stored::Object(_) => unreachable!("a zip's files are in it"),
        };
        let (mut span, mut out, limit) = (Vec::new(), Vec::new(), Limit::INFLATED_BYTES.get()?);
        let span = memory::first_bytes(&mut span, zipped.len as usize)
            .map_err(|problem| ErrorKind::Storage.at(place, problem))?;
        context.store.read(object, zipped.start, span, &OpenFiles::default(), context.cancel)?;
        let content = zip::unpack(span, zipped, file.size, limit, &mut out);
        let content =
            content.map_err(|problem| format!("{problem}. Copy the zip again")).and_then(memory::copy);
        content.map_err(|problem| ErrorKind::Data.at(root.join(&file.path), problem))
    };
    let tree = Tree { context, root: &root, files, shape: Shape::Archive, read: &read };
    let (builder, Remarks { mut ignored, mut warnings }) =
        tree.samples(list.as_deref()).map_err(|error| encoding::explained(error, warning.as_deref()))?;
    warnings.extend(warning);
    if let Some(first) = links.names.first() {
        warnings.push(format!(
            "{} symbolic links in it, such as {first}, are ignored. Make the zip without --symlinks",
            links.count
        ));
        ignored.count += links.count;
    }
    Ok(Shard { ignored, warnings, ..builder.finish("zip", |table| zip::Zip { data: object.clone(), table }) })
}
