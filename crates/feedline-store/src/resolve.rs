//! From what the user wrote to the list of files that it means.

use std::collections::HashMap;
use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use glob::{MatchOptions, Pattern};

use crate::{Cancel, Error, ErrorKind, Location, Object, Result, Store, block_on, braces, printable};

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// As in a shell: `*` stops at a slash, and passes over hidden files such as `._train.tar`.
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };
/// From this many names in one folder of a bucket, a listing is cheaper than asking for each.
const LIST_FROM: usize = 16;
const CONCURRENT_STATS: usize = 32;

/// Which files of a folder or a glob are meant.
pub struct Wanted {
    /// A folder gives the files with these endings. So does a glob, if it matches any.
    pub endings: &'static [&'static str],
    /// Files with this ending never count.
    pub never: &'static str,
}

impl Store {
    /// The files that `sources` name, in the order given. Each folder's and glob's files are sorted.
    pub fn resolve(&self, sources: &[String], wanted: &Wanted, cancel: &Cancel) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        let mut names = Vec::new();
        for source in sources {
            if source.starts_with("pipe:") {
                return Err(ErrorKind::Argument.at(
                    printable(source),
                    "a pipe cannot be read by position. Name the shards by path or s3:// URL",
                ));
            }
            // A path that exists means itself, whatever signs it holds.
            names.extend(if Path::new(source).exists() {
                vec![source.clone()]
            } else {
                braces::expand(source)?
            });
        }
        let locations = names.iter().map(|name| Location::parse(name)).collect::<Result<Vec<_>>>()?;
        let known = self.stat_remote(&locations, cancel)?;
        for (name, location) in names.iter().zip(&locations) {
            cancel.check()?;
            match location {
                Location::Local(path) if path.is_dir() => {
                    objects.extend(self.folder(location, wanted, cancel)?)
                }
                Location::Local(path) if path.exists() || !name.contains(WILDCARDS) => {
                    objects.push(self.stat(location, cancel)?)
                }
                Location::S3 { .. } if known.contains_key(location) => objects.push(known[location].clone()),
                Location::S3 { key, .. } if !key.contains(WILDCARDS) => {
                    objects.extend(self.folder(location, wanted, cancel)?)
                }
                _ => objects.extend(self.glob(name, location, wanted, cancel)?),
            }
        }
        Ok(objects)
    }

    /// Like [`Self::resolve`], for locations that are known to be files.
    pub fn stat_all(&self, locations: &[Location], cancel: &Cancel) -> Result<Vec<Object>> {
        let known = self.stat_remote(locations, cancel)?;
        locations
            .iter()
            .map(|location| known.get(location).cloned().map_or_else(|| self.stat(location, cancel), Ok))
            .collect()
    }

    /// Those of `locations` that are objects in a bucket.
    fn stat_remote(&self, locations: &[Location], cancel: &Cancel) -> Result<HashMap<Location, Object>> {
        let remote = locations.iter().filter_map(|location| match location {
            Location::S3 { bucket, key } if !key.is_empty() && !key.ends_with('/') && !key.contains('*') => {
                Some((location, bucket, key))
            }
            _ => None,
        });
        let mut folders: HashMap<_, Vec<_>> = HashMap::new();
        for (location, bucket, key) in remote.clone() {
            folders.entry((bucket, folder_of(key))).or_default().push((key, location));
        }
        let mut known = HashMap::new();
        for ((bucket, _), keys) in folders.iter().filter(|(_, keys)| keys.len() >= LIST_FROM) {
            let prefix = keys.iter().fold(keys[0].0.as_str(), |prefix, (key, _)| common_prefix(prefix, key));
            let pages = 1 + keys.len() / 250;
            match block_on(cancel, self.bucket(bucket, keys[0].1)?.list(prefix, false, pages)) {
                Ok(listed) => {
                    known.extend(listed.into_iter().map(|object| (object.location.clone(), object)))
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                // Keys may allow reading but not listing.
                Err(_) => cancel.check()?,
            }
        }
        let unknown: Vec<_> = remote.filter(|(location, ..)| !known.contains_key(*location)).collect();
        if !unknown.is_empty() {
            let stats = stream::iter(unknown).map(|(location, bucket, key)| async move {
                match self.bucket(bucket, location)?.stat(key).await {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                    found => found.map(Some),
                }
            });
            // A range that runs far past the last shard need not be asked for to its end.
            let mut missing = 0;
            let stats = stats.buffered(CONCURRENT_STATS).try_take_while(|found| {
                missing += usize::from(found.is_none());
                std::future::ready(Ok(missing <= 1000))
            });
            let found: Vec<_> = block_on(cancel, stats.try_collect())?;
            known.extend(found.into_iter().flatten().map(|object| (object.location.clone(), object)));
        }
        Ok(known)
    }

    fn folder(&self, location: &Location, wanted: &Wanted, cancel: &Cancel) -> Result<Vec<Object>> {
        let shard = |url: &str| wanted.has_ending(url) && !url[folder_of(url).len()..].starts_with('.');
        let mut found = Vec::new();
        match location {
            Location::Local(path) => {
                for entry in path.read_dir().map_err(|error| Error::io(location, &error))? {
                    let file = Location::Local(entry.map_err(|error| Error::io(location, &error))?.path());
                    if shard(&file.url()) {
                        found.push(self.stat(&file, cancel)?);
                    }
                }
            }
            Location::S3 { bucket, key } => {
                let prefix =
                    if key.is_empty() || key.ends_with('/') { key.clone() } else { format!("{key}/") };
                if prefix != *key && wanted.has_ending(key) {
                    return Ok(vec![self.stat(location, cancel)?]);
                }
                found = block_on(cancel, self.bucket(bucket, location)?.list(&prefix, false, usize::MAX))?;
                found.retain(|object| shard(&object.location.url()));
            }
        }
        let remedy = "Check the name; to look in subfolders too, add /**/*.tar";
        sorted(found)
            .ok_or_else(|| ErrorKind::NotFound.at(location, format!("no tar shard is there. {remedy}")))
    }

    fn glob(&self, name: &str, location: &Location, wanted: &Wanted, cancel: &Cancel) -> Result<Vec<Object>> {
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
                for entry in glob::glob_with(&pattern, MATCHING).map_err(invalid)? {
                    cancel.check()?;
                    let path = entry.map_err(|error| Error::io(error.path().display(), error.error()))?;
                    if !path.is_dir() {
                        found.push(self.stat(&Location::Local(path), cancel)?);
                    }
                }
            }
            Location::S3 { bucket, key } => {
                let pattern = Pattern::new(key).map_err(invalid)?;
                let (prefix, rest) = key.split_at(key.find(WILDCARDS).unwrap_or(key.len()));
                let deep = rest.contains('/') || rest.contains("**");
                found = block_on(cancel, self.bucket(bucket, location)?.list(prefix, deep, usize::MAX))?;
                found.retain(|object| match &object.location {
                    Location::S3 { key, .. } => pattern.matches_with(key, MATCHING),
                    Location::Local(_) => false,
                });
            }
        }
        found.retain(|object| !object.location.url().ends_with(wanted.never));
        if found.iter().any(|object| wanted.has_ending(&object.location.url())) {
            found.retain(|object| wanted.has_ending(&object.location.url()));
        }
        sorted(found).ok_or_else(|| ErrorKind::NotFound.at(location, "no file matches. Check the pattern"))
    }
}

impl Wanted {
    fn has_ending(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        self.endings.iter().any(|ending| name.ends_with(ending))
    }
}

/// By the bytes of the whole name, as a bucket lists them, so that a local copy has the same order.
fn sorted(mut objects: Vec<Object>) -> Option<Vec<Object>> {
    objects.sort_by_cached_key(|object| object.location.url());
    Some(objects).filter(|objects| !objects.is_empty())
}

fn folder_of(key: &str) -> &str {
    &key[..key.rfind('/').map_or(0, |slash| slash + 1)]
}

fn common_prefix<'a>(a: &'a str, b: &str) -> &'a str {
    let shared = a.chars().zip(b.chars()).take_while(|(x, y)| x == y);
    &a[..shared.map(|(letter, _)| letter.len_utf8()).sum()]
}
