//! Reading local files.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use feedline_core::{Error, ErrorKind, Result, lock};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};

use crate::location::{Location, Object};

/// Files that may wait for their check, and so stay open.
const MOST_OWED: usize = 64;

fn version(metadata: &Metadata) -> String {
    format!("{}.{:09}", metadata.mtime(), metadata.mtime_nsec())
}

pub(crate) fn describe(location: &Location, metadata: io::Result<Metadata>) -> Result<Object> {
    let metadata = metadata.map_err(|error| Error::io(location, &error))?;
    if !metadata.is_file() {
        return Err(ErrorKind::Argument
            .at(location, "it is not a regular file. Data is read by position: save it to one"));
    }
    Ok(Object {
        location: location.clone(),
        size: metadata.len(),
        version: version(&metadata),
        modified: metadata.mtime().try_into().ok(),
    })
}

/// An open file that is known to be one version of an object.
pub struct LocalFile {
    file: File,
    location: Location,
    stamp: (u64, i64, i64),
    /// It has been read since it was last checked.
    owed: AtomicBool,
}

fn stamp(metadata: &Metadata) -> (u64, i64, i64) {
    (metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

/// `error`, for a file that is gone or has been replaced, in true words if that file is an unpacked shard.
fn lost(location: &Location, error: Error) -> Error {
    if !location.folder().path().ends_with(b".unpacked/") {
        return error;
    }
    error.reworded(format!(
        "{location}: this unpacked copy of a compressed shard was deleted from the cache folder while its dataset \
         was open. Open the dataset again, which unpacks it afresh"
    ))
}

impl LocalFile {
    pub fn open(object: &Object) -> Result<Self> {
        let (location, failed) = (object.location.clone(), |error| Error::io(&object.location, &error));
        // Without this flag, a pipe that has taken the file's place would block the call.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let opened = rustix::fs::open(location.path(), flags, Mode::empty());
        let file = File::from(opened.map_err(|error| match error {
            rustix::io::Errno::NOENT => lost(&location, failed(error.into())),
            _ => failed(error.into()),
        })?);
        let metadata = file.metadata().map_err(failed)?;
        if metadata.len() != object.size || version(&metadata) != object.version {
            return Err(lost(&location, Error::changed(&location)));
        }
        Ok(Self { file, location, stamp: stamp(&metadata), owed: AtomicBool::new(false) })
    }

    /// Fills `out` from `offset` on. Only a later [`Self::check`] shows that the bytes are this version's.
    fn read_unchecked(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.file
            .read_exact_at(out, offset)
            .or_else(|error| self.check().and(Err(Error::io(&self.location, &error))))
    }

    /// Fails if the file has been written to since it was opened.
    fn check(&self) -> Result<()> {
        let now = self.file.metadata().map_err(|error| Error::io(&self.location, &error))?;
        if stamp(&now) == self.stamp { Ok(()) } else { Err(Error::changed(&self.location)) }
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.read_unchecked(offset, out).and_then(|()| self.check())
    }

    /// Whether the page cache holds the byte at `offset`. It is false where the system cannot tell.
    pub fn is_cached(&self, offset: u64) -> bool {
        #[cfg(target_os = "linux")]
        {
            use rustix::io::{ReadWriteFlags, preadv2};
            preadv2(&self.file, &mut [io::IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT).is_ok()
        }
        #[cfg(not(target_os = "linux"))]
        {
            let _ = offset;
            false
        }
    }

    /// Asks the system to bring `range` into the page cache.
    pub fn read_ahead(&self, range: Range<u64>) {
        #[cfg(target_os = "linux")]
        if let Some(len) = std::num::NonZeroU64::new(range.end - range.start) {
            let _ = rustix::fs::fadvise(&self.file, range.start, Some(len), rustix::fs::Advice::WillNeed);
        }
        #[cfg(not(target_os = "linux"))]
        let _ = range;
    }
}

/// Files kept open between reads, since opening is slow on network file systems.
#[derive(Default)]
pub struct OpenFiles {
    files: RwLock<HashMap<Vec<u8>, Arc<LocalFile>>>,
    /// Set if checks are put off: the files that are owed one, and the first that failed.
    deferred: Option<Mutex<Owed>>,
}

#[derive(Default)]
struct Owed {
    files: Vec<Arc<LocalFile>>,
    failure: Option<Error>,
}

impl OpenFiles {
    /// Its reads are not to be trusted until [`Self::settle`]. For a small read, a check costs as much again.
    pub fn deferring() -> Self {
        Self { deferred: Some(Mutex::default()), ..Self::default() }
    }

    pub(crate) fn read(&self, object: &Object, offset: u64, out: &mut [u8]) -> Result<()> {
        self.read_open(self.get(object)?, offset, out)
    }

    /// Reads from a file that [`Self::get`] gave. It takes a lock only for the file's first read since a check.
    pub fn read_open(&self, file: Arc<LocalFile>, offset: u64, out: &mut [u8]) -> Result<()> {
        let Some(deferred) = &self.deferred else { return file.read(offset, out) };
        file.read_unchecked(offset, out)?;
        if file.owed.load(Ordering::SeqCst) {
            return Ok(());
        }
        let mut state = lock(deferred);
        file.owed.store(true, Ordering::SeqCst);
        state.files.push(file);
        let many = state.files.len() >= MOST_OWED;
        drop(state);
        if many { self.settle() } else { Ok(()) }
    }

    /// Fails, now and from then on, if a file had changed by the time of a read that has returned.
    pub fn settle(&self) -> Result<()> {
        let Some(mut state) = self.deferred.as_ref().map(lock) else { return Ok(()) };
        for file in std::mem::take(&mut state.files) {
            file.owed.store(false, Ordering::SeqCst);
            state.failure = state.failure.take().or_else(|| file.check().err());
        }
        state.failure.clone().map_or(Ok(()), Err)
    }

    /// `object` is local.
    pub fn get(&self, object: &Object) -> Result<Arc<LocalFile>> {
        let path = object.location.path();
        if let Some(file) = self.files.read().unwrap_or_else(PoisonError::into_inner).get(path) {
            return Ok(file.clone());
        }
        let file = Arc::new(LocalFile::open(object)?);
        // Leaves most of the process's descriptors to others.
        let room = getrlimit(Resource::Nofile).current.map_or(1024, |most| (most / 8).min(1024));
        let mut files = self.files.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(evicted) = files.keys().next().filter(|_| files.len() as u64 >= room).cloned() {
            files.remove(&evicted);
        }
        files.insert(path.to_owned(), file.clone());
        Ok(file)
    }
}
