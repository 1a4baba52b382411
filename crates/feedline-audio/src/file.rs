//! The bytes of a sound or a video, which need not all be in memory.

use std::io::{self, Read, Seek, SeekFrom};

use feedline_core::Result;
use symphonia::core::io::MediaSource;

#[derive(Clone, Copy)]
pub enum MediaFile<'a> {
    Bytes(&'a [u8]),
    /// `len` bytes from `start` on of the local file at `path`. `read` takes offsets in that file, and fails if it has changed.
    Local {
        path: &'a [u8],
        start: u64,
        len: u64,
        read: &'a (dyn Fn(u64, &mut [u8]) -> Result<()> + Sync),
    },
}

impl MediaFile<'_> {
    pub(crate) fn size(&self) -> u64 {
        match *self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Local { len, .. } => len,
        }
    }

    /// Fills as much of `out` as the file has from `offset` on, and returns how much that is.
    pub(crate) fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<usize> {
        let offset = offset.min(self.size());
        let count = (self.size() - offset).min(out.len() as u64) as usize;
        match *self {
            Self::Bytes(bytes) => out[..count].copy_from_slice(&bytes[offset as usize..][..count]),
            Self::Local { start, read, .. } => read(start + offset, &mut out[..count])?,
        }
        Ok(count)
    }
}

/// A file and a position in it.
pub(crate) struct Cursor<'a>(pub MediaFile<'a>, pub u64);

impl Read for Cursor<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(self.1, out).inspect(|&count| self.1 += count as u64).map_err(io::Error::other)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.0.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.1.checked_add_signed(offset),
        };
        position.inspect(|&position| self.1 = position).ok_or(io::ErrorKind::InvalidInput.into())
    }
}

impl MediaSource for Cursor<'_> {
    fn is_seekable(&self) -> bool {
        true
    }

    fn byte_len(&self) -> Option<u64> {
        Some(self.0.size())
    }
}
