//! One interface to local files, buckets and web servers.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use feedline_core::{Cancel, ErrorKind, Result, lock};

use crate::cache::{Cache, CacheOptions, KeptOpen, cache_folder};
use crate::local::{self, OpenFiles};
use crate::location::{Location, Object, Origin};
use crate::options::StorageOptions;
use crate::process::{PerProcess, block_on};
use crate::remote::{Bucket, Environment};
use crate::traffic::Traffic;

/// Storage options, and the clients that this process has made from them.
pub struct Store {
    options: StorageOptions,
    environment: Environment,
    cache_folder: PathBuf,
    buckets: PerProcess<Mutex<HashMap<Origin, Arc<Bucket>>>>,
    cache: Option<Arc<Cache>>,
    kept_open: Mutex<Vec<KeptOpen>>,
}

impl Store {
    /// Takes note of the environment now, so that the store stays the same one if that changes.
    pub fn new(options: &StorageOptions) -> Self {
        Self {
            options: options.clone(),
            environment: Environment::now(),
            cache_folder: cache_folder(),
            buckets: PerProcess::new(),
            cache: None,
            kept_open: Mutex::default(),
        }
    }

    /// Has [`Self::read`] and [`Self::fetch`] go through a cache.
    pub fn cache_in(&mut self, options: &CacheOptions) {
        self.cache = Some(Cache::new(options));
    }

    /// Gives each warning once: why the cache has stopped growing, or that an object is read gzipped.
    pub fn take_warning(&self) -> Option<String> {
        let of_buckets =
            || lock(self.buckets.get_or(Mutex::default)).values().find_map(|bucket| bucket.take_warning());
        self.cache.as_ref().and_then(|cache| cache.take_warning()).or_else(of_buckets)
    }

    /// A file in the cache folder, under a name that lasts as long as this store does even if the folder is deleted.
    ///
    /// It comes back as it is where the system has no such names, or the process has too many files open.
    pub fn keep_open(&self, object: Object) -> Object {
        let Some(kept) = KeptOpen::new(&object) else { return object };
        let location = kept.location();
        lock(&self.kept_open).push(kept);
        Object { location, ..object }
    }

    /// The client for a remote location, and the key.
    pub(crate) fn bucket<'a>(&self, location: &'a Location) -> Result<(Arc<Bucket>, &'a str)> {
        let Location::Remote { origin, key } = location else {
            return Err(ErrorKind::Argument.at(location, "it is a local path. Name a bucket's URL"));
        };
        let mut buckets = lock(self.buckets.get_or(Mutex::default));
        if !buckets.contains_key(origin) {
            let bucket = Bucket::connect(origin, &self.options, &self.environment, &self.cache_folder);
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
}

fn name_in(bucket: &Bucket, location: &Location) -> String {
    format!("{} {}", bucket.endpoint, location.url_with_secrets())
}
