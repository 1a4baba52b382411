//! Resolves the sources that a user wrote, with their braces and globs, into files and folders.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound};
use std::path::Path;

use feedline_core::{Cancel, Error, ErrorKind, Limit, Result, map_in_parallel, spelt};
use futures_util::{StreamExt, TryStreamExt, stream};
use glob::{MatchOptions, Pattern};

use crate::listing::FileInfo;
use crate::location::{Location, Object, folder_of};
use crate::memory::{check_file_count, check_listing_memory};
use crate::runtime::block_on;
use crate::store::Store;
use crate::{braces, local};

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// As in a shell, `*` stops at a slash and skips hidden files such as `._train.tar`.
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };
/// With this many names in one folder of a bucket, a listing is cheaper than a request for each.
const MIN_NAMES_TO_LIST: usize = 16;
const CONCURRENT_STATS: usize = 32;
/// Lookups stop after this many missing names, so that a range far past the last shard fails quickly.
const MAX_MISSING: usize = 1000;

/// The meaning of one name, after its braces have been expanded.
pub enum Resolved {
    File(Object),
    /// A folder, or a name that does not exist. In a bucket, only a listing can tell which.
    Folder(Location),
    /// A glob's files, sorted. There is at least one.
    Matches(Vec<Object>),
}

impl Store {
    /// Expands the braces in `sources` and resolves each name, in the order given.
    pub fn resolve(&self, sources: &[String], cancel: &Cancel) -> Result<Vec<Resolved>> {
        let mut names = Vec::new();
        for source in sources {
            if source.starts_with("pipe:") {
                let or_compat = spelt("", ", or use feedline.compat.WebDataset");
                let problem =
                    format!("a pipe cannot be read by position. Name the shards by path or URL{or_compat}");
                return Err(ErrorKind::Argument.at("pipe:", problem));
            }
            // An existing path is taken literally, even if it contains braces.
            let exists = Path::new(source).exists();
            names.extend(if exists { vec![source.clone()] } else { braces::expand(source)? });
        }
        let locations =
            names.iter().map(|name| self.pin(Location::parse(name)?, cancel)).collect::<Result<Vec<_>>>()?;
        let mut known = self.stat_remote(&locations, MAX_MISSING, cancel)?;
        self.drop_directories(&mut known, &locations, cancel)?;
        let resolve = |(name, location): (&String, Location)| {
            cancel.check()?;
            Ok(match &location {
                Location::Local(path) if path.is_dir() => Resolved::Folder(location),
                Location::Local(path) if path.exists() => Resolved::File(self.stat(&location, cancel)?),
                _ if known.contains_key(&location) => Resolved::File(known[&location].clone()),
                // A web server has no folders, so this lookup is repeated for its error.
                _ if location.is_web() => Resolved::File(self.stat(&location, cancel)?),
                _ if name.contains(WILDCARDS) => Resolved::Matches(self.glob(name, &location, cancel)?),
                _ => Resolved::Folder(location),
            })
        };
        names.iter().zip(locations).map(resolve).collect()
    }

    /// Removes from `known` the empty objects that have keys below them, and so are really directories.
    fn drop_directories(
        &self,
        known: &mut HashMap<Location, Object>,
        locations: &[Location],
        cancel: &Cancel,
    ) -> Result<()> {
        let is_empty = |location: &&Location| known.get(*location).is_some_and(|object| object.size == 0);
        let empty: Vec<_> = locations.iter().filter(is_empty).collect();
        // Returning early spares local sources from starting the I/O threads.
        if empty.is_empty() {
            return Ok(());
        }
        let checks = stream::iter(empty).map(|location| async move {
            let (bucket, key) = self.bucket(location)?;
            Ok(bucket.has_children(key).await?.then_some(location))
        });
        let directories: Vec<_> = block_on(cancel, checks.buffer_unordered(CONCURRENT_STATS).try_collect())?;
        for location in directories.into_iter().flatten() {
            known.remove(location);
        }
        Ok(())
    }

    /// Looks up each of `locations`. The result is `None` where there is no file.
    pub fn find_all(&self, locations: &[Location], cancel: &Cancel) -> Result<Vec<Option<Object>>> {
        let known = self.stat_remote(locations, usize::MAX, cancel)?;
        let means_no_file = |kind| matches!(kind, NotFound | NotADirectory | InvalidFilename | InvalidInput);
        map_in_parallel(locations, cancel, |location| match location {
            Location::Local(path) => match path.metadata() {
                Ok(metadata) if metadata.is_dir() => Ok(None),
                Err(error) if means_no_file(error.kind()) => Ok(None),
                metadata => local::to_object(location, metadata).map(Some),
            },
            _ => Ok(known.get(location).cloned()),
        })
    }

    /// [`Self::find_all`] for `paths` that start from the folder `root`. On a disk it is much quicker.
    pub fn find_under(
        &self,
        root: &Location,
        paths: &[String],
        cancel: &Cancel,
    ) -> Result<Vec<Option<FileInfo>>> {
        let find = |paths: &[String]| {
            let locations: Vec<_> = paths.iter().map(|path| root.join(path.as_bytes())).collect();
            Ok(self.find_all(&locations, cancel)?.into_iter().map(|found| found.map(FileInfo::from)))
        };
        let folder = local::OpenFolder::new(root).filter(|_| !paths.iter().any(|path| path.contains("://")));
        let Some(folder) = folder else { return find(paths).map(Iterator::collect) };
        let runs: Vec<_> = paths.chunks(64).collect();
        let found = map_in_parallel(&runs, cancel, |run| {
            // Whatever is no plain file gets the slower lookup, which can tell why.
            let found = run.iter().zip(folder.stat_all(run)).map(|(path, found)| match found {
                Some((size, version)) => Ok(Some(FileInfo { size, version, modified: None })),
                None => Ok(find(std::slice::from_ref(path))?.next().flatten()),
            });
            found.collect::<Result<Vec<_>>>()
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Finds the remote objects among `locations`, and stops early once more than `max_missing` are missing.
    ///
    /// Folders with many of the names are listed first. Names that a listing does not settle get a request each.
    fn stat_remote(
        &self,
        locations: &[Location],
        max_missing: usize,
        cancel: &Cancel,
    ) -> Result<HashMap<Location, Object>> {
        let mut folders: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for location in locations {
            if let Location::Remote { origin, key } = location
                && !(key.is_empty() || key.ends_with('/'))
            {
                folders.entry((origin, folder_of(key))).or_default().push((location, key));
            }
        }
        if folders.is_empty() {
            return Ok(HashMap::new());
        }
        let listings = stream::iter(folders.into_values()).map(|mut wanted| async move {
            let (place, first) = wanted[0];
            if wanted.len() < MIN_NAMES_TO_LIST {
                return Ok((Vec::new(), wanted));
            }
            let prefix = wanted.iter().fold(first.as_str(), |prefix, (.., key)| common_prefix(prefix, key));
            match self.bucket(place)?.0.list(prefix, false, 1 + wanted.len() / 50).await {
                Ok(pages) => {
                    // A name that is absent from a complete listing does not exist.
                    if pages.next.is_none() {
                        wanted.clear();
                    }
                    Ok((pages.objects, wanted))
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
                // The credentials may allow reading but not listing.
                Err(_) => Ok((Vec::new(), wanted)),
            }
        });
        let listings: Vec<_> = block_on(cancel, listings.buffered(CONCURRENT_STATS).try_collect())?;
        let (listed, unlisted): (Vec<_>, Vec<_>) = listings.into_iter().unzip();
        let by_location = |object: Object| (object.location.clone(), object);
        let mut known: HashMap<_, _> = listed.into_iter().flatten().map(by_location).collect();

        let unknown = unlisted.into_iter().flatten().filter(|(location, ..)| !known.contains_key(*location));
        let stats = stream::iter(unknown).map(|(location, key)| async move {
            match self.bucket(location)?.0.stat(key).await {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                // A glob is first tried as a literal key, which a store may refuse in any way.
                Err(error) if key.contains('*') && error.kind() != ErrorKind::Unavailable => Ok(None),
                found => found.map(Some),
            }
        });
        let mut missing = 0;
        let stats = stats.buffered(CONCURRENT_STATS).try_take_while(|found| {
            missing += usize::from(found.is_none());
            std::future::ready(Ok(missing <= max_missing))
        });
        let found: Vec<_> = block_on(cancel, stats.try_collect())?;
        known.extend(found.into_iter().flatten().map(by_location));
        Ok(known)
    }

    /// Lists the files that match the pattern `name`, which was parsed as `location`.
    fn glob(&self, name: &str, location: &Location, cancel: &Cancel) -> Result<Vec<Object>> {
        let invalid = |error: glob::PatternError| {
            ErrorKind::Argument.at(location, format!("the pattern is not valid: {}", error.msg))
        };
        let mut found = Vec::new();
        match location {
            Location::Local(_) => {
                // Wildcards in the working directory's own path are not part of the pattern.
                let url = location.url();
                let wildcards = name.matches(WILDCARDS).count();
                let start = url.rmatch_indices(WILDCARDS).take(wildcards).last().map_or(0, |(at, _)| at);
                let pattern = Pattern::escape(&url[..start]) + &url[start..];
                let limit = Limit::FILES.get()?;
                for entry in glob::glob_with(&pattern, MATCHING).map_err(invalid)? {
                    cancel.check()?;
                    let path = entry.map_err(|error| Error::io(error.path().display(), error.error()))?;
                    if !path.is_dir() {
                        found.push(self.stat(&Location::Local(path), cancel)?);
                        check_file_count(found.len(), limit, location)?;
                        if found.len().is_multiple_of(1024) {
                            // The vector may double, and sorting takes as much again.
                            check_listing_memory(2 * size_of_val(&found[..]), location)?;
                        }
                    }
                }
            }
            Location::Remote { key, .. } => {
                let pattern = Pattern::new(key).map_err(invalid)?;
                let (prefix, rest) = key.split_at(key.find(WILDCARDS).unwrap_or(key.len()));
                let deep = rest.contains('/') || rest.contains("**");
                found = block_on(cancel, self.bucket(location)?.0.list(prefix, deep, usize::MAX))?.objects;
                let matches = |key: &str| !key.ends_with('/') && pattern.matches_with(key, MATCHING);
                found.retain(|object| str::from_utf8(object.location.path()).is_ok_and(matches));
            }
        }
        // Sorts by the bytes of the whole path, as a bucket does, so that a local copy has the same order.
        found.sort_by(|a, b| a.location.path().cmp(b.location.path()));
        match found.is_empty() {
            true => Err(ErrorKind::NotFound.at(location, "no file matches. Check the pattern")),
            false => Ok(found),
        }
    }
}

fn common_prefix<'a>(a: &'a str, b: &str) -> &'a str {
    let shared = a.chars().zip(b.chars()).take_while(|(x, y)| x == y);
    &a[..shared.map(|(letter, _)| letter.len_utf8()).sum()]
}
