//! Reading one version of a file by position, with more fetched ahead the longer the reads follow each other.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use feedline_core::{Cancel, Result};

use crate::local::LocalFile;
use crate::location::Object;
use crate::process::Task;
use crate::store::Store;

const SMALLEST_REQUEST: u64 = 256 << 10;
const LARGEST_REQUEST: u64 = 8 << 20;
const MOST_AHEAD: u64 = 64 << 20;

pub struct FileReader {
    store: Arc<Store>,
    object: Object,
    local: Option<LocalFile>,
    window: Window,
    pid: u32,
}

/// Neighbouring bytes: first those that have come, and then those that have been asked for.
#[derive(Default)]
struct Window {
    /// Where this run of reads began.
    first: u64,
    /// The place of the first held byte, and the end of the last request.
    start: u64,
    end: u64,
    held: VecDeque<Bytes>,
    asked: VecDeque<Task<Vec<Bytes>>>,
}

impl FileReader {
    pub fn new(store: Arc<Store>, object: Object) -> Result<Self> {
        let local = object.is_local().then(|| LocalFile::open(&object)).transpose()?;
        Ok(Self { store, object, local, window: Window::default(), pid: std::process::id() })
    }

    pub fn object(&self) -> &Object {
        &self.object
    }

    /// Fills `out` from `offset` on, or as much of it as the file has, and gives that count.
    pub fn read_at(&mut self, offset: u64, out: &mut [u8], cancel: &Cancel) -> Result<usize> {
        let len = self.object.size.saturating_sub(offset).min(out.len() as u64) as usize;
        if let Some(file) = &self.local {
            for (start, part) in
                (offset..).step_by(MOST_AHEAD as usize).zip(out[..len].chunks_mut(MOST_AHEAD as usize))
            {
                cancel.check().and_then(|()| file.read(start, part))?;
            }
        } else if len > 0 {
            // A failure drops the window, and with it any hole.
            let (mut window, pid) = (std::mem::take(&mut self.window), std::process::id());
            if std::mem::replace(&mut self.pid, pid) != pid || !(window.start..=window.end).contains(&offset)
            {
                window = Window { first: offset, start: offset, end: offset, ..Window::default() };
            }
            self.fill(&mut window, offset, &mut out[..len], cancel)?;
            self.window = window;
        }
        Ok(len)
    }

    fn fill(&self, window: &mut Window, offset: u64, mut out: &mut [u8], cancel: &Cancel) -> Result<()> {
        let (wanted, run) = (offset + out.len() as u64, offset - window.first);
        let request = (run / 4).max(out.len() as u64 / 4).clamp(SMALLEST_REQUEST, LARGEST_REQUEST);
        while !out.is_empty() {
            while window.end < (wanted + run).min(window.start + MOST_AHEAD).min(self.object.size) {
                let range = window.end..(window.end + request).min(self.object.size);
                let ((bucket, _), object) = (self.store.bucket(&self.object.location)?, self.object.clone());
                window.end = range.end;
                window.asked.push_back(Task::start(async move { bucket.get(&object, range).await })?);
            }
            let Some(chunk) = window.held.front_mut() else {
                window.held = window
                    .asked
                    .pop_front()
                    .expect("what is not held has been asked for")
                    .wait(cancel)?
                    .into();
                continue;
            };
            let skipped = offset.saturating_sub(window.start).min(chunk.len() as u64) as usize;
            let used = chunk.split_to(chunk.len().min(skipped + out.len()));
            out.split_off_mut(..used.len() - skipped).unwrap_or_default().copy_from_slice(&used[skipped..]);
            window.start += used.len() as u64;
            if chunk.is_empty() {
                window.held.pop_front();
            }
        }
        Ok(())
    }
}
