//! Reads a stored file through a buffer whose size adapts to the pattern of the reads.

use std::io;
use std::ops::Range;

use feedline_core::{Cancel, Result};
use feedline_store::{Object, OpenFiles, Store};
use indicatif::ProgressBar;
use xxhash_rust::xxh3::Xxh3;

/// A reader by position. Its buffer grows while reads follow each other closely, and shrinks after a long seek,
/// so a scan reads through small members and skips large ones.
pub struct BufferedReader<'a> {
    store: &'a Store,
    pub(crate) object: &'a Object,
    cancel: &'a Cancel,
    files: OpenFiles,
    buffer: Vec<u8>,
    /// The offset of the buffer's first byte.
    start: u64,
    /// The offset at which the last read ended.
    last_end: u64,
    pub(crate) max_buffer: u64,
    pub(crate) progress: Option<&'a ProgressBar>,
    /// The bytes that have been added to `progress`.
    pub(crate) reported: u64,
}

impl<'a> BufferedReader<'a> {
    pub fn new(store: &'a Store, object: &'a Object, cancel: &'a Cancel) -> Self {
        let (files, buffer, start, last_end, progress, reported) = Default::default();
        let max_buffer = if object.is_local() { 1 << 20 } else { 4 << 20 };
        Self { store, object, cancel, files, buffer, start, last_end, max_buffer, progress, reported }
    }

    /// Runs `work`, and checks once at its end, rather than after each read, that the file has not changed.
    pub(crate) fn with_one_check<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.files = OpenFiles::with_deferred_checks();
        let outcome = work(self);
        std::mem::take(&mut self.files).check_unchanged().and(outcome)
    }

    /// Copies bytes from `offset` into `out` and returns their count, which is zero only at the end of the file.
    pub(crate) fn read_at(&mut self, offset: u64, out: &mut [u8]) -> Result<usize> {
        if offset >= self.object.size {
            return Ok(0);
        }
        if !self.buffered().contains(&offset) {
            self.refill(offset)?;
        }
        let available = &self.buffer[(offset - self.start) as usize..];
        let len = out.len().min(available.len());
        out[..len].copy_from_slice(&available[..len]);
        self.last_end = offset + len as u64;
        Ok(len)
    }

    fn buffered(&self) -> Range<u64> {
        self.start..self.start + self.buffer.len() as u64
    }

    fn refill(&mut self, offset: u64) -> Result<()> {
        self.cancel.check()?;
        // A request's latency costs as much as about a mebibyte of transfer. A system call costs far less.
        let (smallest, long_seek) =
            if self.object.is_local() { (2 << 10, 8 << 10) } else { (64 << 10, 1 << 20) };
        // The fresh pages of a large buffer cost more than the calls that it saves on a few mebibytes of a local file.
        let worthwhile =
            if self.object.is_local() { (offset / 256).next_power_of_two().max(64 << 10) } else { u64::MAX };
        let grown = (4 * self.buffer.len() as u64).clamp(smallest, self.max_buffer).min(worthwhile);
        let size = if offset.abs_diff(self.last_end) > long_seek { smallest } else { grown };
        self.buffer.resize(size.min(self.object.size - offset) as usize, 0);
        self.start = offset;
        let read = self.store.read(self.object, offset, &mut self.buffer, &self.files, self.cancel);
        read.inspect_err(|_| self.buffer.clear())?;
        self.progress.inspect(|bar| bar.inc(offset.saturating_sub(self.reported)));
        self.reported = self.reported.max(offset);
        Ok(())
    }

    /// Fills all of `out` from `offset`, with zeros past the end of the file.
    pub(crate) fn fill(&mut self, mut offset: u64, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            let len = self.read_at(offset, out)?;
            if len == 0 {
                out.fill(0);
                break;
            }
            (offset, out) = (offset + len as u64, &mut out[len..]);
        }
        Ok(())
    }

    /// Hashes the bytes in `ranges`. They lie far apart, so a range that is not in the buffer is read without it.
    pub(crate) fn hash(&mut self, ranges: Vec<Range<u64>>) -> Result<u64> {
        let (mut hasher, mut bytes) = (Xxh3::new(), Vec::new());
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            bytes.resize((range.end - range.start) as usize, 0);
            if range.start >= self.start && range.end <= self.buffered().end {
                self.fill(range.start, &mut bytes)?;
            } else {
                self.store.read(self.object, range.start, &mut bytes, &self.files, self.cancel)?;
            }
            hasher.update(&bytes);
        }
        Ok(hasher.digest())
    }

    /// The whole file as a stream.
    pub fn stream(&mut self) -> impl io::Read + use<'_, 'a> {
        Stream { reader: self, offset: 0 }
    }
}

struct Stream<'r, 'a> {
    reader: &'r mut BufferedReader<'a>,
    offset: u64,
}

impl io::Read for Stream<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.reader.read_at(self.offset, out).map_err(io::Error::other)?;
        self.offset += len as u64;
        Ok(len)
    }
}
