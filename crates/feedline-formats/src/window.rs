//! Reading through a shard, or hopping over its contents where that is cheaper.

use std::io;
use std::ops::Range;

use feedline_core::{Cancel, Result};
use feedline_store::{Object, OpenFiles, Store};
use indicatif::ProgressBar;
use xxhash_rust::xxh3::Xxh3;

/// A window onto a shard. It grows while reads follow each other closely, and shrinks after a long hop.
pub struct Window<'a> {
    store: &'a Store,
    pub object: &'a Object,
    cancel: &'a Cancel,
    progress: &'a ProgressBar,
    files: OpenFiles,
    window: Vec<u8>,
    start: u64,
    /// Where the last read ended.
    last: u64,
    /// How far the progress bar has been moved.
    pub reported: u64,
    pub largest_window: u64,
}

impl<'a> Window<'a> {
    pub fn new(store: &'a Store, object: &'a Object, cancel: &'a Cancel, progress: &'a ProgressBar) -> Self {
        let (files, window) = Default::default();
        let largest_window = if object.is_local() { 1 << 20 } else { 4 << 20 };
        Self {
            store,
            object,
            cancel,
            progress,
            files,
            window,
            start: 0,
            last: 0,
            reported: 0,
            largest_window,
        }
    }

    /// Gives what `work` read, once it is sure that the shard did not change meanwhile.
    pub fn checked_once<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.files = OpenFiles::deferring();
        let outcome = work(self);
        std::mem::take(&mut self.files).settle().and(outcome)
    }

    /// Some bytes from `offset` on: `len` at most, and none only at the end of the shard.
    pub fn some(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        if offset >= self.object.size {
            return Ok(&[]);
        }
        if !(self.start..self.start + self.window.len() as u64).contains(&offset) {
            self.cancel.check()?;
            // A request's latency is worth about a mebibyte of its bytes; a system call's far less.
            let (smallest, hop) =
                if self.object.is_local() { (2 << 10, 8 << 10) } else { (64 << 10, 1 << 20) };
            let grown = (4 * self.window.len() as u64).clamp(smallest, self.largest_window);
            let size = if offset.abs_diff(self.last) > hop { smallest } else { grown };
            self.window.resize(size.min(self.object.size - offset) as usize, 0);
            self.start = offset;
            let read = self.store.read(self.object, offset, &mut self.window, &self.files, self.cancel);
            read.inspect_err(|_| self.window.clear())?;
            self.progress.inc(offset.saturating_sub(self.reported));
            self.reported = self.reported.max(offset);
        }
        let held = &self.window[(offset - self.start) as usize..];
        let bytes = &held[..len.min(held.len())];
        self.last = offset + bytes.len() as u64;
        Ok(bytes)
    }

    /// Fills `out`, with zeros past the end of the shard.
    pub fn fill(&mut self, mut offset: u64, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            let bytes = self.some(offset, out.len())?;
            if bytes.is_empty() {
                out.fill(0);
                break;
            }
            let (head, rest) = out.split_at_mut(bytes.len());
            head.copy_from_slice(bytes);
            (offset, out) = (offset + head.len() as u64, rest);
        }
        Ok(())
    }

    /// Hashes `probes`. Those outside the window are read alone, since they lie far apart.
    pub fn hash(&mut self, probes: Vec<Range<u64>>) -> Result<u64> {
        let (mut hasher, mut bytes) = (Xxh3::new(), Vec::new());
        for probe in probes.into_iter().filter(|probe| !probe.is_empty()) {
            bytes.resize((probe.end - probe.start) as usize, 0);
            if probe.start >= self.start && probe.end <= self.start + self.window.len() as u64 {
                self.fill(probe.start, &mut bytes)?;
            } else {
                self.store.read(self.object, probe.start, &mut bytes, &self.files, self.cancel)?;
            }
            hasher.update(&bytes);
        }
        Ok(hasher.digest())
    }

    /// The whole shard as a stream.
    pub fn stream(&mut self) -> impl io::Read + use<'_, 'a> {
        struct Stream<'r, 'a>(&'r mut Window<'a>, u64);
        impl io::Read for Stream<'_, '_> {
            fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
                let bytes = self.0.some(self.1, out.len()).map_err(io::Error::other)?;
                out[..bytes.len()].copy_from_slice(bytes);
                self.1 += bytes.len() as u64;
                Ok(bytes.len())
            }
        }
        Stream(self, 0)
    }
}
