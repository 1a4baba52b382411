//! File system operations beyond reading and writing: paged listings, removal, and making folders and buckets.

use std::cmp::Reverse;

use feedline_core::{Cancel, Error, ErrorKind, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::local::StagedFile;
use crate::location::{Location, Object};
use crate::runtime::block_on;
use crate::store::Store;

const CONCURRENT_REMOVALS: usize = 32;

/// A file or a folder, as `feedline ls` and the Python file systems report it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Listed {
    /// The URL, which for a folder ends in a slash.
    pub url: String,
    pub size: u64,
    pub version: String,
    pub modified: Option<u64>,
}

impl From<Object> for Listed {
    fn from(Object { location, size, version, modified }: Object) -> Self {
        Self { url: location.url(), size, version, modified }
    }
}

impl Listed {
    pub fn folder(location: &Location) -> Self {
        Self { url: location.child(b"").url(), size: 0, version: String::new(), modified: None }
    }
}

/// Treats the removal of something that does not exist as a success.
fn ignore_not_found(removed: Result<()>) -> Result<()> {
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Store {
    /// Lists one page of the keys under `prefix`, folder markers included, and returns the next page's `from`.
    ///
    /// Even with `deep`, a hierarchical bucket may name subfolders without listing their contents.
    pub fn page(
        &self,
        prefix: &Location,
        deep: bool,
        from: Option<&str>,
        max_keys: Option<u32>,
        cancel: &Cancel,
    ) -> Result<(Vec<Listed>, Option<String>)> {
        let (bucket, key) = self.bucket(prefix)?;
        let page = block_on(cancel, bucket.page(key, deep, from, max_keys))?;
        let folders =
            page.folders.iter().map(|folder| Listed::folder(&bucket.location("").child(folder.as_bytes())));
        let mut all: Vec<_> = folders.chain(page.objects.into_iter().map(Listed::from)).collect();
        // A hierarchical bucket may leave an empty directory out of that directory's own listing.
        if let Some(directory) =
            key.strip_suffix('/').filter(|_| all.is_empty() && from.is_none() && page.next.is_none())
            && bucket.may_be_hierarchical()
            && block_on(cancel, bucket.is_directory(directory))?
        {
            all.push(Listed::folder(prefix));
        }
        all.sort();
        Ok((all, page.next))
    }

    /// Removes the file at `location`, if there is one. In a bucket, its folder goes too if that leaves it empty.
    ///
    /// A flat bucket's folder vanishes with its last file anyway. This makes a hierarchical bucket behave alike.
    pub fn remove(&self, location: &Location, cancel: &Cancel) -> Result<()> {
        if let Location::Local(path) = location {
            return ignore_not_found(std::fs::remove_file(path).map_err(|error| Error::io(location, &error)));
        }
        let (bucket, key) = self.bucket(location)?;
        let folder = location.folder();
        let (_, folder_key) = self.bucket(&folder)?;
        let remove = async {
            // Three entries are enough to show the folder's marker, the file, and whether there is anything else.
            let page = match bucket.page(folder_key, false, None, Some(3)).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                // The credentials may allow removing but not listing.
                page => page.unwrap_or_default(),
            };
            ignore_not_found(bucket.remove(key).await)?;
            let (markers, files): (Vec<_>, Vec<_>) =
                page.objects.iter().partition(|object| object.location == folder);
            let was_alone = matches!(files[..], [file] if file.location == *location)
                && page.folders.is_empty()
                && page.next.is_none();
            if was_alone && !folder_key.is_empty() && (!markers.is_empty() || bucket.may_be_hierarchical()) {
                // This fails harmlessly if a file has been written to the folder since.
                let _ = bucket.remove(folder_key).await;
            }
            Ok(())
        };
        block_on(cancel, remove)
    }

    /// Removes the file or folder marker at each of `locations`, if there is one. It does not recurse.
    pub fn remove_all(&self, locations: &[Location], cancel: &Cancel) -> Result<()> {
        let (local, mut remote): (Vec<_>, Vec<_>) =
            locations.iter().partition(|location| location.is_local());
        local.into_iter().try_for_each(|location| self.remove(location, cancel))?;
        // A hierarchical bucket removes only empty directories, so files go first, and then the deepest folders.
        let removal_round = |location: &Location| {
            let depth = location.path().iter().filter(|&&byte| byte == b'/').count();
            location.name().is_empty().then_some(Reverse(depth))
        };
        remote.sort_by_cached_key(|location| removal_round(location));
        remote.chunk_by(|a, b| removal_round(a) == removal_round(b)).try_for_each(|locations| {
            let removals = stream::iter(locations).map(|location| async move {
                let (bucket, key) = self.bucket(location)?;
                ignore_not_found(bucket.remove(key).await)
            });
            block_on(cancel, removals.buffer_unordered(CONCURRENT_REMOVALS).try_collect())
        })
    }

    /// Removes the staged files and unfinished uploads that killed writers of `target` left. Nobody may be writing it.
    pub fn abort_uploads(&self, target: &Location, cancel: &Cancel) -> Result<()> {
        if target.is_local() {
            StagedFile::remove_leftovers(std::slice::from_ref(target));
            return Ok(());
        }
        let (bucket, key) = self.bucket(target)?;
        // If the credentials do not allow listing uploads, they are left to the bucket's lifecycle rules.
        block_on(cancel, bucket.abort_uploads(key))
            .or_else(|error| if error.kind() == ErrorKind::Access { Ok(()) } else { Err(error) })
    }

    /// Creates a bucket, or a folder's marker within one.
    pub fn make_folder(&self, folder: &Location, cancel: &Cancel) -> Result<()> {
        let folder = folder.child(b"");
        match self.bucket(&folder)? {
            (bucket, "") => block_on(cancel, bucket.create()),
            (bucket, key) => {
                block_on(cancel, bucket.put(key, Default::default(), &Default::default())).map(drop)
            }
        }
    }

    /// Removes a bucket, or a folder's marker, if there is nothing else in it.
    pub fn remove_folder(&self, folder: &Location, cancel: &Cancel) -> Result<()> {
        let folder = folder.child(b"");
        let (bucket, key) = self.bucket(&folder)?;
        let page = block_on(cancel, bucket.page(key, false, None, None))?;
        if page.next.is_some()
            || !page.folders.is_empty()
            || page.objects.iter().any(|object| object.location != folder)
        {
            return Err(ErrorKind::Storage.at(&folder, "it is not empty. Remove what is in it first"));
        }
        if key.is_empty() {
            block_on(cancel, bucket.delete())
        } else {
            ignore_not_found(block_on(cancel, bucket.remove(key)))
        }
    }
}
