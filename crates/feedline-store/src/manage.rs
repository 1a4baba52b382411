//! What a file system needs of a store, beyond reading and writing: pages of names, buckets and removal.

use std::cmp::Reverse;

use feedline_core::{Cancel, Error, ErrorKind, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::location::{Location, Object};
use crate::process::block_on;
use crate::store::Store;

const CONCURRENT_REMOVALS: usize = 32;

/// A file or a folder, as it is shown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Listed {
    /// A folder's ends in a slash.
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

/// What was not there to be removed counts as removed.
fn unless_gone(removed: Result<()>) -> Result<()> {
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Store {
    /// One page of what starts with `prefix` in a bucket, folder markers too, and where the next one starts.
    ///
    /// Even with `deep`, a hierarchical bucket may name subfolders and not enter them.
    pub fn page(
        &self,
        prefix: &Location,
        deep: bool,
        from: Option<&str>,
        most: Option<u32>,
        cancel: &Cancel,
    ) -> Result<(Vec<Listed>, Option<String>)> {
        let (bucket, key) = self.bucket(prefix)?;
        let page = block_on(cancel, bucket.page(key, deep, from, most))?;
        let folders =
            page.folders.iter().map(|folder| Listed::folder(&bucket.location("").child(folder.as_bytes())));
        let mut all: Vec<_> = folders.chain(page.objects.into_iter().map(Listed::from)).collect();
        // An empty directory need not show in its own listing.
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
    /// A flat bucket's folders vanish with their last file anyway, and this makes a hierarchical one's do so.
    pub fn remove(&self, location: &Location, cancel: &Cancel) -> Result<()> {
        if let Location::Local(path) = location {
            return unless_gone(std::fs::remove_file(path).map_err(|error| Error::io(location, &error)));
        }
        let ((bucket, key), folder) = (self.bucket(location)?, location.folder());
        let (_, folder_key) = self.bucket(&folder)?;
        let remove = async {
            // The folder's marker, the file, and a third entry if it is not alone.
            let page = match bucket.page(folder_key, false, None, Some(3)).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                // Keys may allow removing but not listing.
                page => page.unwrap_or_default(),
            };
            unless_gone(bucket.remove(key).await)?;
            let (markers, files): (Vec<_>, Vec<_>) =
                page.objects.iter().partition(|object| object.location == folder);
            let was_alone = matches!(files[..], [file] if file.location == *location)
                && page.folders.is_empty()
                && page.next.is_none();
            if was_alone && !folder_key.is_empty() && (!markers.is_empty() || bucket.may_be_hierarchical()) {
                // It fails if somebody has written into it since.
                let _ = bucket.remove(folder_key).await;
            }
            Ok(())
        };
        block_on(cancel, remove)
    }

    /// Removes the files and the folders' markers at those of `locations` that have one, and nothing else.
    pub fn remove_all(&self, locations: &[Location], cancel: &Cancel) -> Result<()> {
        let (local, mut remote): (Vec<_>, Vec<_>) =
            locations.iter().partition(|location| location.is_local());
        local.into_iter().try_for_each(|location| self.remove(location, cancel))?;
        // A hierarchical bucket removes only empty directories, so files go first, and then the deepest folders.
        let round = |location: &Location| {
            location
                .name()
                .is_empty()
                .then(|| Reverse(location.path().iter().filter(|&&byte| byte == b'/').count()))
        };
        remote.sort_by_cached_key(|location| round(location));
        remote.chunk_by(|a, b| round(a) == round(b)).try_for_each(|some| {
            let removals = stream::iter(some).map(|location| async move {
                let (bucket, key) = self.bucket(location)?;
                unless_gone(bucket.remove(key).await)
            });
            block_on(cancel, removals.buffer_unordered(CONCURRENT_REMOVALS).try_collect())
        })
    }

    /// Clears away what killed writers of `target` have left. Nobody may be writing it.
    pub fn abort_uploads(&self, target: &Location, cancel: &Cancel) -> Result<()> {
        if target.is_local() {
            crate::Draft::sweep(std::slice::from_ref(target));
            return Ok(());
        }
        let (bucket, key) = self.bucket(target)?;
        // Keys that may not list uploads leave them to the bucket's lifecycle rules.
        block_on(cancel, bucket.abort_all(key))
            .or_else(|error| if error.kind() == ErrorKind::Access { Ok(()) } else { Err(error) })
    }

    /// Makes a bucket, or within one a folder's marker.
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
            unless_gone(block_on(cancel, bucket.remove(key)))
        }
    }
}
