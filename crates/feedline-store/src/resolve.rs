//! From what the user wrote to the list of files that it means.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound};
use std::path::Path;

use feedline_core::{Cancel, Error, ErrorKind, Limit, Result, map_in_parallel};
use futures_util::{StreamExt, TryStreamExt, stream};
use glob::{MatchOptions, Pattern};

use crate::location::{Location, Object};
use crate::process::block_on;
use crate::store::Store;
use crate::walk::{check_memory, too_many_files};
use crate::{braces, local};

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// As in a shell: `*` stops at a slash, and passes over hidden files such as `._train.tar`.
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };
/// From this many names in one folder of a bucket, a listing is cheaper than asking for each.
const LIST_FROM: usize = 16;
const CONCURRENT_STATS: usize = 32;

/// What one name stands for.
pub enum Named {
    File(Object),
    /// A folder, or nothing at all: in a bucket, only a listing tells which.
    Folder(Location),
    /// A glob's files, sorted. There is at least one.
    Matches(Vec<Object>),
}

impl Store {
    /// What `sources` name once their braces are expanded, in the order given.
    pub fn resolve(&self, sources: &[String], cancel: &Cancel) -> Result<Vec<Named>> {
        let mut names = Vec::new();
        for source in sources {
            if source.starts_with("pipe:") {
                return Err(ErrorKind::Argument
                    .at("pipe:", "a pipe cannot be read by position. Name the shards by path or URL, or use feedline.compat.WebDataset"));
            }
            // A path that exists means itself, whatever signs it holds.
            names.extend(if Path::new(source).exists() {
                vec![source.clone()]
            } else {
                braces::expand(source)?
            });
        }
        let locations = names.iter().map(|name| Location::parse(name)).collect::<Result<Vec<_>>>()?;
        // A range that runs far past the last shard need not be asked for to its end.
        let mut known = self.stat_remote(&locations, 1000, cancel)?;
        self.drop_directories(&mut known, &locations, cancel)?;
        let named = |(name, location): (&String, Location)| {
            cancel.check()?;
            Ok(match &location {
                Location::Local(path) if path.is_dir() => Named::Folder(location),
                Location::Local(path) if path.exists() => Named::File(self.stat(&location, cancel)?),
                _ if known.contains_key(&location) => Named::File(known[&location].clone()),
                // A web server has no folders, and this says what is wrong.
                _ if location.is_web() => Named::File(self.stat(&location, cancel)?),
                _ if name.contains(WILDCARDS) => Named::Matches(self.glob(name, &location, cancel)?),
                _ => Named::Folder(location),
            })
        };
        names.iter().zip(locations).map(named).collect()
    }

    /// Takes out of `known` the empty objects with keys below them: directories, whatever their headers say.
    fn drop_directories(
        &self,
        known: &mut HashMap<Location, Object>,
        locations: &[Location],
        cancel: &Cancel,
    ) -> Result<()> {
        let is_empty = |location: &&Location| known.get(*location).is_some_and(|object| object.size == 0);
        let empty: Vec<_> = locations.iter().filter(is_empty).collect();
        // Local sources need no I/O threads.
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

    /// The file at each of `locations`, if there is one.
    pub fn find_all(&self, locations: &[Location], cancel: &Cancel) -> Result<Vec<Option<Object>>> {
        let known = self.stat_remote(locations, usize::MAX, cancel)?;
        map_in_parallel(locations, cancel, |location| match location {
            Location::Local(path) => match path.metadata() {
                Ok(metadata) if metadata.is_dir() => Ok(None),
                Err(error)
                    if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename | InvalidInput) =>
                {
                    Ok(None)
                }
                metadata => local::describe(location, metadata).map(Some),
            },
            _ => Ok(known.get(location).cloned()),
        })
    }

    /// Those of `locations` that are objects in a bucket. It gives up once `most_missing` have not been.
    fn stat_remote(
        &self,
        locations: &[Location],
        most_missing: usize,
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
            if wanted.len() < LIST_FROM {
                return Ok((Vec::new(), wanted));
            }
            let prefix = wanted.iter().fold(first.as_str(), |prefix, (.., key)| common_prefix(prefix, key));
            match self.bucket(place)?.0.list(prefix, false, 1 + wanted.len() / 50).await {
                Ok(pages) => {
                    wanted.retain(|_| pages.next.is_some());
                    Ok((pages.objects, wanted))
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
                // Keys may allow reading but not listing.
                Err(_) => Ok((Vec::new(), wanted)),
            }
        });
        let listings: Vec<_> = block_on(cancel, listings.buffered(CONCURRENT_STATS).try_collect())?;
        let (listed, unsure): (Vec<_>, Vec<_>) = listings.into_iter().unzip();
        let by_location = |object: Object| (object.location.clone(), object);
        let mut known: HashMap<_, _> = listed.into_iter().flatten().map(by_location).collect();

        let unknown = unsure.into_iter().flatten().filter(|(location, ..)| !known.contains_key(*location));
        let stats = stream::iter(unknown).map(|(location, key)| async move {
            match self.bucket(location)?.0.stat(key).await {
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        || (key.contains('*') && error.kind() != ErrorKind::Unavailable) =>
                {
                    Ok(None)
                }
                found => found.map(Some),
            }
        });
        let mut missing = 0;
        let stats = stats.buffered(CONCURRENT_STATS).try_take_while(|found| {
            missing += usize::from(found.is_none());
            std::future::ready(Ok(missing <= most_missing))
        });
        let found: Vec<_> = block_on(cancel, stats.try_collect())?;
        known.extend(found.into_iter().flatten().map(by_location));
        Ok(known)
    }

    fn glob(&self, name: &str, location: &Location, cancel: &Cancel) -> Result<Vec<Object>> {
        let invalid = |error: glob::PatternError| {
            ErrorKind::Argument.at(location, format!("the pattern is not valid: {}", error.msg))
        };
        let mut found = Vec::new();
        match location {
            Location::Local(_) => {
                // Wildcard signs in the working folder's own name are not part of the pattern.
                let url = location.url();
                let signs = name.matches(WILDCARDS).count();
                let start = url.rmatch_indices(WILDCARDS).take(signs).last().map_or(0, |(at, _)| at);
                let pattern = Pattern::escape(&url[..start]) + &url[start..];
                let limit = Limit::FILES.get()?;
                for entry in glob::glob_with(&pattern, MATCHING).map_err(invalid)? {
                    cancel.check()?;
                    let path = entry.map_err(|error| Error::io(error.path().display(), error.error()))?;
                    if !path.is_dir() {
                        found.push(self.stat(&Location::Local(path), cancel)?);
                        if found.len() as u64 > limit {
                            return Err(too_many_files(location, limit));
                        } else if found.len().is_multiple_of(1024) {
                            // The vector may double, and sorting takes as much again.
                            check_memory(2 * size_of_val(&found[..]), location)?;
                        }
                    }
                }
            }
            Location::Remote { key, .. } => {
                let pattern = Pattern::new(key).map_err(invalid)?;
                let (prefix, rest) = key.split_at(key.find(WILDCARDS).unwrap_or(key.len()));
                let deep = rest.contains('/') || rest.contains("**");
                found = block_on(cancel, self.bucket(location)?.0.list(prefix, deep, usize::MAX))?.objects;
                found.retain(|object| match &object.location {
                    Location::Remote { key, .. } => {
                        !key.ends_with('/') && pattern.matches_with(key, MATCHING)
                    }
                    Location::Local(_) => false,
                });
            }
        }
        // By the bytes of the whole name, as a bucket lists them, so that a local copy has the same order.
        found.sort_by(|a, b| a.location.path().cmp(b.location.path()));
        match found.is_empty() {
            true => Err(ErrorKind::NotFound.at(location, "no file matches. Check the pattern")),
            false => Ok(found),
        }
    }
}

pub(crate) fn folder_of(key: &str) -> &str {
    &key[..key.rfind('/').map_or(0, |slash| slash + 1)]
}

fn common_prefix<'a>(a: &'a str, b: &str) -> &'a str {
    let shared = a.chars().zip(b.chars()).take_while(|(x, y)| x == y);
    &a[..shared.map(|(letter, _)| letter.len_utf8()).sum()]
}
