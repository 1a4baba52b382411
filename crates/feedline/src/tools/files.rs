//! Listing and copying files, on any store.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use feedline_core::path::{common_folder, folder_of, parts};
use feedline_core::{Cancel, ErrorKind, Result, each_in_parallel, printable, progress};
use feedline_store::{Entry, Listed, Location, Named, Object, Store, StoredFile};
use serde::Serialize;

/// A larger file has several requests of its own in flight, so fewer of them are copied at once.
const SMALL_FILE: u64 = 8 << 20;
const SMALL_AT_ONCE: usize = 32;
const LARGE_AT_ONCE: usize = 4;

/// The files in `folder`, with `deep` at any depth, and otherwise its folders too. It fails if there is no such folder.
fn contents(
    store: &Store,
    folder: &Location,
    deep: bool,
    shown: bool,
    cancel: &Cancel,
) -> Result<(Vec<Entry>, Vec<Vec<u8>>)> {
    let (mut listing, bar) = (store.list(folder, cancel)?, progress::counter(shown, "listing", "files"));
    let is_bare = !folder.is_local()
        && !folder.path().is_empty()
        && listing.files.is_empty()
        && listing.folders.is_empty();
    if is_bare && store.page(&folder.child(b""), false, None, None, cancel)?.0.is_empty() {
        return Err(ErrorKind::NotFound.at(folder, "there is nothing there. Check the name"));
    }
    if deep {
        listing.files.extend(store.walk(
            folder,
            std::mem::take(&mut listing.folders),
            &|count| bar.inc(count),
            cancel,
        )?);
    }
    Ok((listing.files, listing.folders))
}

/// What `source` names, sorted: a file, the matches of a pattern, a folder's content, or a store's buckets.
pub fn ls(store: &Store, source: &str, deep: bool, cancel: &Cancel) -> Result<Vec<Listed>> {
    let all = match Location::parse_or_store(source) {
        Ok(whole) if source.ends_with("://") && !deep => vec![Named::Folder(whole)],
        _ => store.resolve(&[source.into()], cancel)?,
    };
    let mut found = Vec::new();
    for named in all {
        match named {
            Named::File(object) => found.push(object.into()),
            Named::Matches(objects) => found.extend(objects.into_iter().map(Listed::from)),
            Named::Folder(folder) => {
                let (files, folders) = contents(store, &folder, deep, true, cancel)?;
                // A broken link is shown too.
                let unknown =
                    |file: &Entry| Listed { url: folder.child(&file.path).url(), ..Listed::folder(&folder) };
                found.extend(
                    files
                        .iter()
                        .map(|file| file.object(&folder).map_or_else(|_| unknown(file), Listed::from)),
                );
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
    /// Copy even what is there already.
    pub overwrite: bool,
    pub progress: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Copied {
    pub copied: u64,
    pub skipped: u64,
    /// Of those that were copied.
    pub bytes: u64,
}

/// Each file that `sources` name, and where it goes.
fn plan(
    store: &Store,
    sources: &[String],
    destination: &Location,
    options: CopyOptions,
    cancel: &Cancel,
) -> Result<Vec<(Object, Location)>> {
    let (all, mut pairs) = (store.resolve(sources, cancel)?, Vec::new());
    let is_folder =
        destination.name().is_empty() || matches!(destination, Location::Local(path) if path.is_dir());
    if let ([Named::File(object)], false) = (&all[..], is_folder) {
        return Ok(vec![(object.clone(), destination.clone())]);
    }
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
    for named in all {
        match named {
            Named::File(object) => add(object.clone(), folder_of(object.location.path()).len())?,
            Named::Matches(objects) => {
                let paths = objects.iter().map(|object| object.location.path());
                let start = paths.map(folder_of).reduce(|a, b| common_folder(a, b)).map_or(0, <[u8]>::len);
                objects.into_iter().try_for_each(|object| add(object, start))?;
            }
            Named::Folder(folder) => {
                let (top, (files, _)) = (
                    folder.child(b""),
                    contents(store, &folder, options.recursive, options.progress, cancel)?,
                );
                let inside = destination.child(b"").path().starts_with(top.path())
                    && destination.truncated(0) == top.truncated(0);
                if !options.recursive {
                    return Err(
                        ErrorKind::Argument.at(&folder, "it is a folder. Pass -r to copy what is in it")
                    );
                } else if inside && destination.child(b"") != top {
                    return Err(ErrorKind::Argument.at(
                        destination,
                        format!("it lies within the source {folder}. Name a folder outside it"),
                    ));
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

/// Copies files, or what is in folders, from one store to `destination` on another. Each appears whole or not at all.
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
    // Keys that may only write cannot see what is there.
    let there = to
        .find_all(&targets, &cancel)
        .or_else(|error| if error.kind() == ErrorKind::Access { Ok(Vec::new()) } else { Err(error) })?;
    let there: HashMap<_, _> = there.iter().flatten().map(|object| (&object.location, object)).collect();

    let bar = progress::bytes(options.progress, "copying", pairs.iter().map(|(object, _)| object.size).sum());
    let (copied, bytes) = (AtomicU64::new(0), AtomicU64::new(0));
    let (small, large): (Vec<_>, Vec<_>) = pairs.iter().partition(|(object, _)| object.size <= SMALL_FILE);
    // Large files go first, so that a shard is there before its index.
    for (some, at_once) in [(large, LARGE_AT_ONCE), (small, SMALL_AT_ONCE)] {
        each_in_parallel(&some, at_once, &cancel, |(object, target)| {
            let source = StoredFile { store: from, object };
            if there.get(target).map_or(Ok(false), |copy| {
                source.is_same_as(StoredFile { store: to, object: copy }, &cancel)
            })? {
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
