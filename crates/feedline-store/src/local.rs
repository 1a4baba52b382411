//! Reading local files.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::process::{Resource, getrlimit};

use crate::{Error, ErrorKind, Location, Object, Result, lock};

pub(crate) fn describe(location: &Location, metadata: io::Result<Metadata>) -> Result<Object> {
    let metadata = metadata.map_err(|error| Error::io(location, &error))?;
    if !metadata.is_file() {
        return Err(ErrorKind::Argument
            .at(location, "it is not a regular file. Shards are read by position: save it to one"));
    }
    let version = format!("{}.{:09}", metadata.mtime(), metadata.mtime_nsec());
    Ok(Object { location: location.clone(), size: metadata.len(), version })
}

fn check_unchanged(object: &Object, file: &File) -> Result<()> {
    if describe(&object.location, file.metadata())? != *object {
        return Err(Error::changed(&object.location));
    }
    Ok(())
}

/// Files kept open between reads, since opening is slow on network file systems.
#[derive(Default)]
pub struct OpenFiles {
    files: Mutex<HashMap<PathBuf, Arc<File>>>,
}

impl OpenFiles {
    fn get(&self, object: &Object, path: &Path) -> Result<Arc<File>> {
        if let Some(file) = lock(&self.files).get(path) {
            return Ok(file.clone());
        }
        let file = Arc::new(File::open(path).map_err(|error| Error::io(&object.location, &error))?);
        check_unchanged(object, &file)?;
        // Leaves most of the process's descriptors to others.
        let room = getrlimit(Resource::Nofile).current.map_or(1024, |most| (most / 8).min(1024));
        let mut files = lock(&self.files);
        if let Some(evicted) = files.keys().next().filter(|_| files.len() as u64 >= room).cloned() {
            files.remove(&evicted);
        }
        files.insert(path.to_owned(), file.clone());
        Ok(file)
    }

    pub(crate) fn read(&self, object: &Object, path: &Path, offset: u64, out: &mut [u8]) -> Result<()> {
        let file = self.get(object, path)?;
        let read = file.read_exact_at(out, offset);
        // Asked after the read, so that it also sees a write made during it.
        check_unchanged(object, &file)?;
        read.map_err(|error| Error::io(&object.location, &error))
    }

    /// Asks the system to bring `range` into the page cache. A fault is left for the read to report.
    pub fn read_ahead(&self, object: &Object, range: Range<u64>) {
        #[cfg(target_os = "linux")]
        if let Location::Local(path) = &object.location
            && let Ok(file) = self.get(object, path)
            && let Some(len) = std::num::NonZeroU64::new(range.end - range.start)
        {
            let _ = rustix::fs::fadvise(&*file, range.start, Some(len), rustix::fs::Advice::WillNeed);
        }
        #[cfg(not(target_os = "linux"))]
        let _ = (object, range);
    }
}
