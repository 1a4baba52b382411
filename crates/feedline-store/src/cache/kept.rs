//! Keeping a file of the cache folder open, so that a running job can still read it once the folder is deleted.

use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::process::{Resource, getrlimit};

use crate::draft::path_of;
use crate::location::{Location, Object};

/// How many this process holds.
static COUNT: AtomicU64 = AtomicU64::new(0);

pub(crate) struct KeptOpen(File);

impl KeptOpen {
    /// `None` where an open file has no name, or a quarter of the process's descriptors are kept already.
    pub fn new(object: &Object) -> Option<Self> {
        let Location::Local(path) = &object.location else { return None };
        let file = File::open(path).ok().filter(|file| path_of(file).exists())?;
        let most = getrlimit(Resource::Nofile).current.map_or(u64::MAX, |most| most / 4);
        let counted = COUNT
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| (count < most).then_some(count + 1));
        counted.ok().map(|_| Self(file))
    }

    /// Its name under `/proc`, which holds in this process and its forks for as long as this value lives.
    pub fn location(&self) -> Location {
        Location::Local(path_of(&self.0))
    }
}

impl Drop for KeptOpen {
    fn drop(&mut self) {
        COUNT.fetch_sub(1, Ordering::Relaxed);
    }
}
