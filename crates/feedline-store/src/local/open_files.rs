//! Keeps local files open between reads, and batches their checks for changes.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use feedline_core::{Error, Result, lock};
use rustix::process::{Resource, getrlimit};

use super::file::LocalFile;
use crate::location::Object;

/// The most files that may await their check. Each stays open until then.
const MAX_UNCHECKED: usize = 64;

/// A table of open files by path. Opening a file for every read would be slow on network file systems.
#[derive(Default)]
pub struct OpenFiles {
    files: RwLock<HashMap<Vec<u8>, Arc<LocalFile>>>,
    /// `None` if every read is checked at once.
    deferred: Option<Mutex<DeferredChecks>>,
}

#[derive(Default)]
struct DeferredChecks {
    /// The files that have been read since their last check.
    files: Vec<Arc<LocalFile>>,
    /// The error of the first check that failed.
    failure: Option<Error>,
}

impl OpenFiles {
    /// Makes a table whose reads cannot be trusted until [`Self::check_unchanged`] has succeeded.
    ///
    /// Checking after each read would double the cost of a small one.
    pub fn with_deferred_checks() -> Self {
        Self { deferred: Some(Mutex::default()), ..Self::default() }
    }

    pub(crate) fn read(&self, object: &Object, offset: u64, out: &mut [u8]) -> Result<()> {
        self.read_open(self.get(object)?, offset, out)
    }

    /// Reads from a file that [`Self::get`] returned. Only the file's first read since a check takes a lock.
    pub fn read_open(&self, file: Arc<LocalFile>, offset: u64, out: &mut [u8]) -> Result<()> {
        let Some(deferred) = &self.deferred else { return file.read(offset, out) };
        file.read_unchecked(offset, out)?;
        if file.needs_check.load(Ordering::SeqCst) {
            return Ok(());
        }
        let mut checks = lock(deferred);
        file.needs_check.store(true, Ordering::SeqCst);
        checks.files.push(file);
        let is_full = checks.files.len() >= MAX_UNCHECKED;
        drop(checks);
        if is_full { self.check_unchanged() } else { Ok(()) }
    }

    /// Runs the deferred checks. Once one has found a changed file, this call and all later ones fail.
    pub fn check_unchanged(&self) -> Result<()> {
        let Some(mut checks) = self.deferred.as_ref().map(lock) else { return Ok(()) };
        for file in std::mem::take(&mut checks.files) {
            file.needs_check.store(false, Ordering::SeqCst);
            checks.failure = checks.failure.take().or_else(|| file.check().err());
        }
        checks.failure.clone().map_or(Ok(()), Err)
    }

    /// Returns the open file of a local `object`, and opens it if need be.
    pub fn get(&self, object: &Object) -> Result<Arc<LocalFile>> {
        let path = object.location.path();
        if let Some(file) = self.files.read().unwrap_or_else(PoisonError::into_inner).get(path) {
            return Ok(file.clone());
        }
        let file = Arc::new(LocalFile::open(object)?);
        // Leaves most of the process's descriptors to others.
        let max_open = getrlimit(Resource::Nofile).current.map_or(1024, |limit| (limit / 8).min(1024));
        let mut files = self.files.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(evicted) = files.keys().next().filter(|_| files.len() as u64 >= max_open).cloned() {
            files.remove(&evicted);
        }
        files.insert(path.to_owned(), file.clone());
        Ok(file)
    }
}
