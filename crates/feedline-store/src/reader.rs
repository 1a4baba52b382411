//! Reads one version of a file by position. The longer remote reads stay sequential, the more is prefetched.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use feedline_core::{Cancel, Result};

use crate::local::LocalFile;
use crate::location::Object;
use crate::runtime::Task;
use crate::store::Store;

const MIN_REQUEST: u64 = 256 << 10;
const MAX_REQUEST: u64 = 8 << 20;
const MAX_PREFETCH: u64 = 64 << 20;
/// The bytes that [`FileReader::for_each_chunk`] passes on at a time.
pub(crate) const CHUNK: u64 = 1 << 20;

pub struct FileReader {
    store: Arc<Store>,
    object: Object,
    local: Option<LocalFile>,
    window: Window,
    pid: u32,
}

/// A contiguous range of a remote file: first the bytes that have arrived, and then those still requested.
#[derive(Default)]
struct Window {
    /// The offset at which the current run of sequential reads began.
    run_start: u64,
    /// The offset of the first received byte.
    start: u64,
    /// The offset at which the last request ends.
    end: u64,
    received: VecDeque<Bytes>,
    pending: VecDeque<Task<Vec<Bytes>>>,
}

impl FileReader {
    pub fn new(store: Arc<Store>, object: Object) -> Result<Self> {
        let local = object.is_local().then(|| LocalFile::open(&object)).transpose()?;
        Ok(Self { store, object, local, window: Window::default(), pid: std::process::id() })
    }

    pub fn object(&self) -> &Object {
        &self.object
    }

    /// Fills `out` from `offset` on, or as much of it as the file has. Returns the number of bytes read.
    pub fn read_at(&mut self, offset: u64, out: &mut [u8], cancel: &Cancel) -> Result<usize> {
        let len = self.object.size.saturating_sub(offset).min(out.len() as u64) as usize;
        if let Some(file) = &self.local {
            for (start, part) in
                (offset..).step_by(MAX_PREFETCH as usize).zip(out[..len].chunks_mut(MAX_PREFETCH as usize))
            {
                cancel.check().and_then(|()| file.read(start, part))?;
            }
        } else if len > 0 {
            // The window is put back only on success, because a failed request would leave a hole in it.
            let (mut window, pid) = (std::mem::take(&mut self.window), std::process::id());
            let has_forked = std::mem::replace(&mut self.pid, pid) != pid;
            if has_forked || !(window.start..=window.end).contains(&offset) {
                window = Window { run_start: offset, start: offset, end: offset, ..Window::default() };
            }
            self.fill(&mut window, offset, &mut out[..len], cancel)?;
            self.window = window;
        }
        Ok(len)
    }

    /// Calls `visit` with the offset and bytes of each chunk until it returns false. Returns whether it never did.
    pub(crate) fn for_each_chunk(
        mut self,
        cancel: &Cancel,
        mut visit: impl FnMut(u64, &[u8]) -> Result<bool>,
    ) -> Result<bool> {
        let mut bytes = vec![0; self.object.size.min(CHUNK) as usize];
        for start in (0..self.object.size).step_by(CHUNK as usize) {
            let len = self.read_at(start, &mut bytes, cancel)?;
            if !visit(start, &bytes[..len])? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Fills `out` from `window`, and keeps as many bytes requested beyond it as the run has read so far.
    fn fill(&self, window: &mut Window, offset: u64, mut out: &mut [u8], cancel: &Cancel) -> Result<()> {
        let (read_end, run_len) = (offset + out.len() as u64, offset - window.run_start);
        let request_len = (run_len / 4).max(out.len() as u64 / 4).clamp(MIN_REQUEST, MAX_REQUEST);
        while !out.is_empty() {
            while window.end < (read_end + run_len).min(window.start + MAX_PREFETCH).min(self.object.size) {
                let range = window.end..(window.end + request_len).min(self.object.size);
                let (bucket, _) = self.store.bucket(&self.object.location)?;
                let object = self.object.clone();
                window.end = range.end;
                window.pending.push_back(Task::start(async move { bucket.get(&object, range).await })?);
            }
            let Some(chunk) = window.received.front_mut() else {
                let oldest = window.pending.pop_front().expect("bytes that have not arrived were requested");
                window.received = oldest.wait(cancel)?.into();
                continue;
            };
            let skipped = offset.saturating_sub(window.start).min(chunk.len() as u64) as usize;
            let used = chunk.split_to(chunk.len().min(skipped + out.len()));
            out.split_off_mut(..used.len() - skipped).unwrap_or_default().copy_from_slice(&used[skipped..]);
            window.start += used.len() as u64;
            if chunk.is_empty() {
                window.received.pop_front();
            }
        }
        Ok(())
    }
}
