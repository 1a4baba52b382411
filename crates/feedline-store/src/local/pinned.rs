//! Keeps a file of the cache folder open, so that a running job can still read it if the folder is deleted.

use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::process::{Resource, getrlimit};

use super::staged::proc_path;
use crate::location::{Location, Object};

/// The number of files that this process has pinned.
static COUNT: AtomicU64 = AtomicU64::new(0);

pub(crate) struct PinnedFile(File);

impl PinnedFile {
    /// Opens `object`. Returns `None` if there is no `/proc`, or a quarter of the process's descriptors are pinned.
    pub fn new(object: &Object) -> Option<Self> {
        let Location::Local(path) = &object.location else { return None };
        let file = File::open(path).ok().filter(|file| proc_path(file).exists())?;
        let max_pinned = getrlimit(Resource::Nofile).current.map_or(u64::MAX, |limit| limit / 4);
        let add_one = |count| (count < max_pinned).then_some(count + 1);
        COUNT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add_one).ok().map(|_| Self(file))
    }

    /// The file's path under `/proc`. It is valid in this process and its forks for as long as this value lives.
    pub fn location(&self) -> Location {
        Location::Local(proc_path(&self.0))
    }
}

impl Drop for PinnedFile {
    fn drop(&mut self) {
        COUNT.fetch_sub(1, Ordering::Relaxed);
    }
}
