//! What a file system needs of a store, beyond reading and writing: pages of names, buckets and removal.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::store::unless_gone;
use crate::{Cancel, ErrorKind, Location, Object, Result, Store, block_on};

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

impl Store {
    /// One page of what starts with `prefix` in a bucket, folder markers too, and where the next one starts.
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
        all.sort();
        Ok((all, page.next))
    }

    /// Removes the objects at those of `locations` that have one.
    pub fn remove_all(&self, locations: &[Location], cancel: &Cancel) -> Result<()> {
        let (local, remote): (Vec<_>, Vec<_>) = locations.iter().partition(|location| location.is_local());
        local.into_iter().try_for_each(|location| self.remove(location, cancel))?;
        let removals = stream::iter(remote).map(|location| async move {
            let (bucket, key) = self.bucket(location)?;
            unless_gone(bucket.remove(key).await)
        });
        block_on(cancel, removals.buffer_unordered(CONCURRENT_REMOVALS).try_collect())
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
            (bucket, key) => block_on(cancel, bucket.put(key, Default::default())).map(drop),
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
        if key.is_empty() { block_on(cancel, bucket.delete()) } else { self.remove(&folder, cancel) }
    }
}
