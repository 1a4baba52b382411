//! The [`Store`], which reads local files, buckets and web servers through one interface.
//!
//! The modules `listing`, `resolve`, `pin`, `manage` and `writer` add further methods to it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use feedline_core::{Cancel, ErrorKind, PerProcess, Result, lock};

use crate::cache::{Cache, CacheOptions};
use crate::local::{self, OpenFiles, PinnedFile};
use crate::location::{Location, Object, Origin};
use crate::options::StorageOptions;
use crate::remote::{Bucket, Environment};
use crate::runtime::block_on;
use crate::scratch::cache_folder;
use crate::traffic::Traffic;

/// Storage options, and the clients that this process has made from them.
pub struct Store {
    options: StorageOptions,
    environment: Environment,
    cache_folder: PathBuf,
    buckets: PerProcess<Mutex<HashMap<Origin, Arc<Bucket>>>>,
    cache: Option<Arc<Cache>>,
    pinned: Mutex<Vec<PinnedFile>>,
}

impl Store {
    /// Captures the environment variables, so that later changes to them do not redirect the store.
    pub fn new(options: &StorageOptions) -> Self {
        Self {
            options: options.clone(),
            environment: Environment::capture(),
            cache_folder: cache_folder(),
            buckets: PerProcess::new(),
            cache: None,
            pinned: Mutex::default(),
        }
    }

    /// A store with the same options and environment, but clients of its own and no disk cache.
    pub fn uncached_copy(&self) -> Self {
        Self {
            options: self.options.clone(),
            environment: self.environment.clone(),
            cache_folder: self.cache_folder.clone(),
            buckets: PerProcess::new(),
            cache: None,
            pinned: Mutex::default(),
        }
    }

    /// Makes [`Self::read`] and [`Self::fetch`] go through a disk cache.
    pub fn cache_in(&mut self, options: &CacheOptions) {
        self.cache = Some(Cache::new(options));
    }

    /// Returns a warning that has not been returned yet: the cache has stopped growing, or an object is gzipped.
    pub fn take_warning(&self) -> Option<String> {
        let of_buckets = || self.buckets.lock().values().find_map(|bucket| bucket.warning.take());
        self.cache.as_ref().and_then(|cache| cache.warning.take()).or_else(of_buckets)
    }

    /// Gives a file in the cache folder a path that stays valid while this store lives, even if the folder is deleted.
    ///
    /// Returns `object` unchanged where the system has no `/proc`, or the process has too many files open.
    pub fn keep_open(&self, object: Object) -> Object {
        let Some(file) = PinnedFile::new(&object) else { return object };
        let location = file.location();
        lock(&self.pinned).push(file);
        Object { location, ..object }
    }

    /// Returns the client for a remote location's bucket, and the location's key.
    pub(crate) fn bucket<'a>(&self, location: &'a Location) -> Result<(Arc<Bucket>, &'a str)> {
        let Location::Remote { origin, key } = location else {
            return Err(ErrorKind::Argument.at(location, "it is a local path. Name a bucket's URL"));
        };
        let mut buckets = self.buckets.lock();
        if !buckets.contains_key(origin) {
            let bucket = Bucket::connect(origin, &self.options, &self.environment, &self.cache_folder);
            let bucket = bucket.map_err(|error| error.kind().at(location, &error))?;
            buckets.insert(origin.clone(), Arc::new(bucket));
        }
        Ok((buckets[origin].clone(), key))
    }

    /// A name for `location` that includes its server. It may contain secrets, so store only its hash.
    pub fn full_name(&self, location: &Location) -> Result<String> {
        Ok(match location {
            Location::Local(path) => format!("{path:?}"),
            _ => remote_full_name(&self.bucket(location)?.0, location),
        })
    }

    /// Returns the size and version of the file at `location`.
    pub fn stat(&self, location: &Location, cancel: &Cancel) -> Result<Object> {
        match location {
            Location::Local(path) => local::to_object(location, path.metadata()),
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

    /// The asynchronous form of [`Self::read`], for the I/O threads. `object` must be remote.
    pub async fn fetch(&self, object: &Object, offset: u64, out: &mut [u8]) -> Result<Traffic> {
        let (bucket, _) = self.bucket(&object.location)?;
        // An object with no version bypasses the cache, where its pages could be those of an earlier object.
        let read = async {
            match self.cache.as_ref().filter(|_| !object.version.is_empty()) {
                Some(cache) => {
                    cache
                        .read(&bucket, object, &remote_full_name(&bucket, &object.location), offset, out)
                        .await
                }
                None => bucket.read(object, offset, out).await.map(|()| out.len() as u64),
            }
        };
        Traffic::measure(read).await
    }
}

fn remote_full_name(bucket: &Bucket, location: &Location) -> String {
    // A file on the Hub has one name in all revisions, so that what is cached of it outlasts a push.
    let name = match location.repository() {
        Some(repository) => format!("hf://{}/{}", repository.id(), String::from_utf8_lossy(location.path())),
        None => location.url_with_secrets(),
    };
    format!("{} {name}", bucket.endpoint)
}
