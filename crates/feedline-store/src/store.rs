//! One interface to local files and S3.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::s3::Bucket;
use crate::{
    Cancel, Error, ErrorKind, Location, Object, OpenFiles, PerProcess, Result, StorageOptions, block_on,
    local, lock,
};

/// Storage options, and the clients that this process has made from them.
pub struct Store {
    options: StorageOptions,
    buckets: PerProcess<Mutex<HashMap<String, Arc<Bucket>>>>,
}

impl Store {
    /// Takes note of the environment now, so that the store stays the same one if that changes.
    pub fn new(options: &StorageOptions) -> Self {
        Self { options: crate::s3::with_environment(options), buckets: PerProcess::new() }
    }

    pub(crate) fn bucket(&self, name: &str, place: &Location) -> Result<Arc<Bucket>> {
        let mut buckets = lock(self.buckets.get_or(Mutex::default));
        if !buckets.contains_key(name) {
            let bucket =
                Bucket::connect(name, &self.options).map_err(|error| error.kind().at(place, &error))?;
            buckets.insert(name.to_owned(), Arc::new(bucket));
        }
        Ok(buckets[name].clone())
    }

    /// A name for `location` that also tells apart like-named buckets on different servers.
    pub fn full_name(&self, location: &Location) -> Result<String> {
        Ok(match location {
            Location::Local(path) => format!("{path:?}"),
            Location::S3 { bucket, .. } => {
                format!("{} {}", self.bucket(bucket, location)?.endpoint(), location.url())
            }
        })
    }

    pub fn stat(&self, location: &Location, cancel: &Cancel) -> Result<Object> {
        match location {
            Location::Local(path) => local::describe(location, path.metadata()),
            Location::S3 { bucket, key } => block_on(cancel, self.bucket(bucket, location)?.stat(key)),
        }
    }

    /// Fills `out` from `offset` on.
    pub fn read(
        &self,
        object: &Object,
        offset: u64,
        out: &mut [u8],
        files: &OpenFiles,
        cancel: &Cancel,
    ) -> Result<()> {
        match &object.location {
            Location::Local(_) => files.read(object, offset, out),
            Location::S3 { .. } => block_on(cancel, self.fetch(object, offset, out)),
        }
    }

    /// [`Self::read`] for the I/O threads, which must not be given local files.
    pub async fn fetch(&self, object: &Object, offset: u64, out: &mut [u8]) -> Result<()> {
        match &object.location {
            Location::Local(_) => {
                Err(ErrorKind::Internal.at(&object.location, "a local file was sent to the I/O threads"))
            }
            Location::S3 { bucket, key } => {
                self.bucket(bucket, &object.location)?.read(key, &object.version, offset, out).await
            }
        }
    }

    /// Removes what is at `location`, if anything is.
    pub fn remove(&self, location: &Location, cancel: &Cancel) -> Result<()> {
        let removed = match location {
            Location::Local(path) => std::fs::remove_file(path).map_err(|error| Error::io(location, &error)),
            Location::S3 { bucket, key } => block_on(cancel, self.bucket(bucket, location)?.remove(key)),
        };
        removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }
}
