//! Reads a local file by position, and detects that it has changed.

use std::fmt::Write;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::AtomicBool;

use feedline_core::{Error, ErrorKind, Result};
use rustix::fs::{Mode, OFlags};

use crate::location::{Location, Object};

fn version(metadata: &Metadata) -> String {
    version_at(metadata.mtime(), metadata.mtime_nsec())
}

pub(super) fn version_at(seconds: i64, nanoseconds: i64) -> String {
    let mut version = String::with_capacity(24);
    let _ = write!(version, "{seconds}.{nanoseconds:09}");
    version
}

/// Turns the `metadata` of the file at `location` into an [`Object`]. Anything but a regular file is an error.
pub(crate) fn to_object(location: &Location, metadata: io::Result<Metadata>) -> Result<Object> {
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
    size_and_mtime: (u64, i64, i64),
    /// Set while an `OpenFiles` has read from this file and put off the check for changes.
    pub(super) needs_check: AtomicBool,
}

fn size_and_mtime(metadata: &Metadata) -> (u64, i64, i64) {
    (metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

/// Rewords the `error` about a missing or replaced file if that file is an unpacked shard in the cache folder.
fn explain_if_unpacked(location: &Location, error: Error) -> Error {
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
        let location = object.location.clone();
        let failed = |error| Error::io(&object.location, &error);
        // Without `NONBLOCK`, a pipe that has taken the file's place would block the call.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let opened = rustix::fs::open(location.path(), flags, Mode::empty());
        let file = File::from(opened.map_err(|error| match error {
            rustix::io::Errno::NOENT => explain_if_unpacked(&location, failed(error.into())),
            _ => failed(error.into()),
        })?);
        let metadata = file.metadata().map_err(failed)?;
        if metadata.len() != object.size || version(&metadata) != object.version {
            return Err(explain_if_unpacked(&location, Error::changed(&location)));
        }
        Ok(Self {
            file,
            location,
            size_and_mtime: size_and_mtime(&metadata),
            needs_check: AtomicBool::new(false),
        })
    }

    /// Fills `out` from `offset` on. Only a later [`Self::check`] shows that the bytes are this version's.
    pub(super) fn read_unchecked(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.file
            .read_exact_at(out, offset)
            .or_else(|error| self.check().and(Err(Error::io(&self.location, &error))))
    }

    /// Fails if the file has been written to since it was opened.
    pub(super) fn check(&self) -> Result<()> {
        let now = self.file.metadata().map_err(|error| Error::io(&self.location, &error))?;
        if size_and_mtime(&now) == self.size_and_mtime { Ok(()) } else { Err(Error::changed(&self.location)) }
    }

    /// Fills `out` from `offset` on, and fails if the file has changed since it was opened.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.read_unchecked(offset, out).and_then(|()| self.check())
    }

    /// Whether the page cache holds the byte at `offset`. Returns false where the system cannot tell.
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
