//! The `ls` and `cp` commands, which list and copy files on any store.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use feedline_core::path::{common_folder, folder_of, parts};
use feedline_core::{Cancel, ErrorKind, Result, each_in_parallel, printable, progress};
use feedline_store::{Entry, Listed, Listing, Location, Object, Resolved, Store, StoredFile};
use serde::Serialize;

/// A larger file has several requests in flight by itself, so fewer such files are copied at once.
const SMALL_FILE: u64 = 8 << 20;
const SMALL_AT_ONCE: usize = 32;
const LARGE_AT_ONCE: usize = 4;

/// Lists `folder`, and fails if it does not exist. With `deep`, the files of all subfolders replace the subfolders.
fn contents(
    store: &Store,
    folder: &Location,
    deep: bool,
    show_progress: bool,
    cancel: &Cancel,
) -> Result<Listing> {
    let mut listing = store.list(folder, cancel)?;
    let bar = progress::counter(show_progress, "listing", "files");
    // An empty folder inside a bucket exists only if it has a marker, which a page shows and a listing does not.
    let is_empty = listing.files.is_empty() && listing.folders.is_empty();
    let needs_marker = is_empty && !folder.is_local() && !folder.path().is_empty();
    if needs_marker && store.page(&folder.child(b""), false, None, None, cancel)?.0.is_empty() {
        return Err(ErrorKind::NotFound.at(folder, "there is nothing there. Check the name"));
    }
    if deep {
        let subfolders = std::mem::take(&mut listing.folders);
        listing.files.extend(store.walk(folder, subfolders, &|count| bar.inc(count), cancel)?);
    }
    Ok(listing)
}

/// Lists what `source` names, sorted: a file, a pattern's matches, a folder's contents, or a store's buckets.
pub fn ls(store: &Store, source: &str, deep: bool, cancel: &Cancel) -> Result<Vec<Listed>> {
    let names = match Location::parse_or_store(source) {
        Ok(whole) if source.ends_with("://") && !deep => vec![Resolved::Folder(whole)],
        _ => store.resolve(&[source.into()], cancel)?,
    };
    let mut found = Vec::new();
    for resolved in names {
        match resolved {
            Resolved::File(object) => found.push(object.into()),
            Resolved::Matches(objects) => found.extend(objects.into_iter().map(Listed::from)),
            Resolved::Folder(folder) => {
                let Listing { files, folders } = contents(store, &folder, deep, true, cancel)?;
                // A broken link is listed too, with no size.
                let broken =
                    |file: &Entry| Listed { url: folder.child(&file.path).url(), ..Listed::folder(&folder) };
                let listed = |file: &Entry| file.object(&folder).map_or_else(|_| broken(file), Listed::from);
                found.extend(files.iter().map(listed));
                found.extend(folders.iter().map(|name| Listed::folder(&folder.child(name))));
            }
        }
    }
    found.sort();
    Ok(found)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CopyOptions {
    /// Whether a source may be a folder.
    pub recursive: bool,
    /// Whether to copy a file even if the destination has it already.
    pub overwrite: bool,
    pub progress: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Copied {
    pub copied: u64,
    pub skipped: u64,
    /// The total size of the files that were copied.
    pub bytes: u64,
}

/// Pairs each file that `sources` name with the location that it is copied to.
fn plan(
    store: &Store,
    sources: &[String],
    destination: &Location,
    options: CopyOptions,
    cancel: &Cancel,
) -> Result<Vec<(Object, Location)>> {
    let (names, mut pairs) = (store.resolve(sources, cancel)?, Vec::new());
    let is_folder =
        destination.name().is_empty() || matches!(destination, Location::Local(path) if path.is_dir());
    if let ([Resolved::File(object)], false) = (&names[..], is_folder) {
        return Ok(vec![(object.clone(), destination.clone())]);
    }
    // The first `start` bytes of the source's path are dropped, and the rest goes below the destination.
    let mut add = |object: Object, start: usize| {
        let path = &object.location.path()[start..];
        if parts(path).any(|part| matches!(part, b"" | b"." | b".."))
            || path.contains(&0)
            || (!destination.is_local() && str::from_utf8(path).is_err())
        {
            let problem = format!(
                "its name, {}, would not be kept within {destination}. Rename it, or copy it alone",
                printable(path)
            );
            return Err(ErrorKind::Data.at(&object.location, problem));
        }
        pairs.push((object.clone(), destination.child(path)));
        Ok(())
    };
    for resolved in names {
        match resolved {
            Resolved::File(object) => add(object.clone(), folder_of(object.location.path()).len())?,
            Resolved::Matches(objects) => {
                let paths = objects.iter().map(|object| object.location.path());
                let start = paths.map(folder_of).reduce(|a, b| common_folder(a, b)).map_or(0, <[u8]>::len);
                objects.into_iter().try_for_each(|object| add(object, start))?;
            }
            Resolved::Folder(folder) => {
                let files = contents(store, &folder, options.recursive, options.progress, cancel)?.files;
                let (top, target) = (folder.child(b""), destination.child(b""));
                let is_same_bucket = target.truncated(0) == top.truncated(0);
                if !options.recursive {
                    let problem = "it is a folder. Pass -r to copy what is in it";
                    return Err(ErrorKind::Argument.at(&folder, problem));
                } else if is_same_bucket && target.path().starts_with(top.path()) && target != top {
                    let problem = format!("it lies within the source {folder}. Name a folder outside it");
                    return Err(ErrorKind::Argument.at(destination, problem));
                }
                files.iter().try_for_each(|file| add(file.object(&folder)?, top.path().len()))?;
            }
        }
    }
    let mut targets = HashSet::new();
    match pairs.iter().find(|(_, target)| !targets.insert(target)) {
        Some((_, twice)) => Err(ErrorKind::Argument
            .at(twice, "two of the sources would be copied to it. Copy them to different folders")),
        None => Ok(pairs),
    }
}

/// Copies files or the contents of folders to `destination`, from one store to another. Each file appears atomically.
pub fn copy(
    from: &Arc<Store>,
    sources: &[String],
    to: &Arc<Store>,
    destination: &str,
    options: CopyOptions,
    cancel: &Cancel,
) -> Result<Copied> {
    let (destination, cancel) = (Location::parse(destination)?, cancel.child());
    let pairs = plan(from, sources, &destination, options, &cancel)?;
    let targets: Vec<_> =
        pairs.iter().map(|(_, target)| target.clone()).filter(|_| !options.overwrite).collect();
    // Credentials that allow only writing cannot see what is there, so everything is copied.
    let existing = to
        .find_all(&targets, &cancel)
        .or_else(|error| if error.kind() == ErrorKind::Access { Ok(Vec::new()) } else { Err(error) })?;
    let existing: HashMap<_, _> =
        existing.iter().flatten().map(|object| (&object.location, object)).collect();

    let bar = progress::bytes(options.progress, "copying", pairs.iter().map(|(object, _)| object.size).sum());
    let (copied, bytes) = (AtomicU64::new(0), AtomicU64::new(0));
    let (small, large): (Vec<_>, Vec<_>) = pairs.iter().partition(|(object, _)| object.size <= SMALL_FILE);
    // Large files go first, so that a shard is there before its index.
    for (files, at_once) in [(large, LARGE_AT_ONCE), (small, SMALL_AT_ONCE)] {
        each_in_parallel(&files, at_once, &cancel, |(object, target)| {
            let source = StoredFile { store: from, object };
            let copy = existing.get(target).map(|object| StoredFile { store: to, object });
            if copy.map_or(Ok(false), |copy| source.is_same_as(copy, &cancel))? {
                bar.inc(object.size);
                return Ok(());
            }
            copied.fetch_add(1, Ordering::Relaxed);
            bytes.fetch_add(object.size, Ordering::Relaxed);
            source.copy_to(to, target, None, &|count| bar.inc(count), &cancel)
        })?;
    }
    let copied = copied.into_inner();
    Ok(Copied { copied, skipped: pairs.len() as u64 - copied, bytes: bytes.into_inner() })
}
