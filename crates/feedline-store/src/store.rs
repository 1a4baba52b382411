//! One interface to local files, buckets and web servers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::cache::Cache;
use crate::remote::{Bucket, Environment};
use crate::{
    CacheOptions, Cancel, Error, ErrorKind, Location, Object, OpenFiles, Origin, PerProcess, Result,
    StorageOptions, Traffic, block_on, local, lock,
};

/// Storage options, and the clients that this process has made from them.
pub struct Store {
    options: StorageOptions,
    environment: Environment,
    buckets: PerProcess<Mutex<HashMap<Origin, Arc<Bucket>>>>,
    cache: Option<Arc<Cache>>,
}

impl Store {
    /// Takes note of the environment now, so that the store stays the same one if that changes.
    pub fn new(options: &StorageOptions) -> Self {
        Self {
            options: options.clone(),
            environment: Environment::now(),
            buckets: PerProcess::new(),
            cache: None,
        }
    }

    /// Has [`Self::read`] and [`Self::fetch`] go through a cache.
    pub fn cache_in(&mut self, options: &CacheOptions) {
        self.cache = Some(Cache::new(options));
    }

    /// Says once why the cache has stopped growing, if it should not have.
    pub fn take_warning(&self) -> Option<String> {
        self.cache.as_ref()?.take_warning()
    }

    /// The client for a remote location, and the key.
    pub(crate) fn bucket<'a>(&self, location: &'a Location) -> Result<(Arc<Bucket>, &'a str)> {
        let Location::Remote { origin, key } = location else {
            return Err(ErrorKind::Argument.at(location, "it is a local path. Name a bucket's URL"));
        };
        let mut buckets = lock(self.buckets.get_or(Mutex::default));
        if !buckets.contains_key(origin) {
            let bucket = Bucket::connect(origin, &self.options, &self.environment);
            buckets
                .insert(origin.clone(), Arc::new(bucket.map_err(|error| error.kind().at(location, &error))?));
        }
        Ok((buckets[origin].clone(), key))
    }

    /// A name for `location` that tells apart like-named buckets on different servers. Store only its hash.
    pub fn full_name(&self, location: &Location) -> Result<String> {
        Ok(match location {
            Location::Local(path) => format!("{path:?}"),
            _ => name_in(&self.bucket(location)?.0, location),
        })
    }

    pub fn stat(&self, location: &Location, cancel: &Cancel) -> Result<Object> {
        match location {
            Location::Local(path) => local::describe(location, path.metadata()),
            _ => self.bucket(location).and_then(|(bucket, key)| block_on(cancel, bucket.stat(key))),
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
    ) -> Result<Traffic> {
        match object.is_local() {
            true => files.read(object, offset, out).map(|()| Traffic::local(out.len() as u64)),
            false => block_on(cancel, self.fetch(object, offset, out)),
        }
    }

    /// [`Self::read`] for the I/O threads, which must not be given local files.
    pub async fn fetch(&self, object: &Object, offset: u64, out: &mut [u8]) -> Result<Traffic> {
        let (bucket, _) = self.bucket(&object.location)?;
        // With no version, a cached page could be that of an earlier object.
        let read = async {
            match self.cache.as_ref().filter(|_| !object.version.is_empty()) {
                Some(cache) => {
                    cache.read(&bucket, object, &name_in(&bucket, &object.location), offset, out).await
                }
                None => bucket.read(object, offset, out).await.map(|()| out.len() as u64),
            }
        };
        Traffic::of(read).await
    }

    /// Removes what is at `location`, if anything is.
    pub fn remove(&self, location: &Location, cancel: &Cancel) -> Result<()> {
        let removed = match location {
            Location::Local(path) => std::fs::remove_file(path).map_err(|error| Error::io(location, &error)),
            _ => self.bucket(location).and_then(|(bucket, key)| block_on(cancel, bucket.remove(key))),
        };
        unless_gone(removed)
    }
}

fn name_in(bucket: &Bucket, location: &Location) -> String {
    format!("{} {}", bucket.endpoint, location.url_with_secrets())
}

/// What was not there to be removed counts as removed.
pub(crate) fn unless_gone(removed: Result<()>) -> Result<()> {
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
