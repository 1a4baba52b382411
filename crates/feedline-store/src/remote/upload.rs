//! Uploads one object as a stream of parts, several at a time, and aborts the upload if it is dropped.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use feedline_core::{Cancel, ErrorKind, Result};
use futures_util::future::join_all;

use super::bucket::{Bucket, MAX_PART};
use super::write::{Metadata, Multipart};
use crate::location::Object;
use crate::options::OPTIONS;
use crate::runtime::{Task, block_on};

pub(crate) const MAX_PARTS: usize = 10_000;
/// If the file's size is unknown, the part size doubles after this many parts, and again after every 500 more.
const EQUAL_PARTS: usize = 5_000;
/// The most memory for parts in flight, unless two parts alone take more.
const BYTES_IN_FLIGHT: u64 = 64 << 20;
/// How long a dropped upload waits for its parts in flight, and then for its abort.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(1);
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Upload {
    bucket: Arc<Bucket>,
    key: String,
    pub metadata: Metadata,
    pub part_sizes: PartSizes,
    /// `None` until the first part is sent. A smaller file takes a single request.
    multipart: Option<Arc<Multipart>>,
    /// Each task returns its part's entry for the list of parts, and the part's buffer for reuse.
    in_flight: VecDeque<Task<(String, Bytes)>>,
    /// The entries of the parts that have been uploaded, in order.
    finished: Vec<String>,
    pid: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct PartSizes {
    first: u64,
    /// Whether later parts are larger. That fits terabytes into 10,000 parts, but Cloudflare R2 refuses it.
    grow: bool,
}

impl PartSizes {
    /// The size of the part that follows `count` others.
    pub fn after(self, count: usize) -> u64 {
        let doublings = count
            .checked_sub(EQUAL_PARTS)
            .filter(|_| self.grow)
            .map_or(0, |past| 1 + past / (EQUAL_PARTS / 10));
        (self.first << doublings).min(MAX_PART)
    }

    /// Equal parts that hold a file of `size` bytes.
    pub fn holding(self, size: u64) -> Self {
        Self { first: self.first.max(size.div_ceil(MAX_PARTS as u64).next_multiple_of(1 << 20)), grow: false }
    }
}

impl Upload {
    pub fn new(bucket: Arc<Bucket>, key: &str) -> Result<Self> {
        bucket.check_writable(key)?;
        if key.ends_with('/') {
            return Err(ErrorKind::Argument.at(bucket.location(key), "it is a folder. Name a file in it"));
        }
        Ok(Self {
            part_sizes: PartSizes { first: bucket.part_size, grow: !bucket.wants_equal_parts() },
            bucket,
            key: key.into(),
            metadata: Metadata::default(),
            multipart: None,
            in_flight: VecDeque::new(),
            finished: Vec::new(),
            pid: std::process::id(),
        })
    }

    /// The size that the next part must have, unless it is the last.
    pub fn part_size(&self) -> u64 {
        self.part_sizes.after(self.finished.len() + self.in_flight.len())
    }

    /// Waits for the oldest part in flight, if there is one, and returns its buffer.
    fn wait_for_oldest(&mut self, cancel: &Cancel) -> Result<Option<Bytes>> {
        let Some(task) = self.in_flight.pop_front() else { return Ok(None) };
        let (entry, buffer) = task.wait(cancel)?;
        self.finished.push(entry);
        Ok(Some(buffer))
    }

    /// Starts uploading `part`, and returns an empty buffer for the next. Waits while too many parts are in flight.
    pub fn send(&mut self, part: Vec<u8>, cancel: &Cancel) -> Result<Vec<u8>> {
        let number = 1 + self.finished.len() + self.in_flight.len();
        if number > MAX_PARTS {
            let capacity: u64 = (0..MAX_PARTS).map(|count| self.part_sizes.after(count)).sum();
            let problem = format!(
                "it is larger than the {} GiB that 10,000 parts hold. Raise part_size in {OPTIONS}, or write several files",
                capacity >> 30
            );
            return Err(ErrorKind::Storage.at(self.bucket.location(&self.key), problem));
        }
        let upload = match &self.multipart {
            Some(upload) => upload.clone(),
            None => {
                let begun = block_on(cancel, self.bucket.begin_multipart(&self.key, &self.metadata))?;
                self.multipart.insert(Arc::new(begun)).clone()
            }
        };
        let (bucket, key, part) = (self.bucket.clone(), self.key.clone(), Bytes::from(part));
        self.in_flight.push_back(Task::start(async move {
            Ok((bucket.put_part(&key, &upload, number, part.clone()).await?, part))
        })?);
        let mut spare = None;
        while self.in_flight.len() as u64 >= (BYTES_IN_FLIGHT / self.part_size()).max(2)
            || self.in_flight.front().is_some_and(Task::is_finished)
        {
            spare = self.wait_for_oldest(cancel)?;
        }
        let mut buffer =
            spare.and_then(|buffer| buffer.try_into_mut().ok()).map(Vec::from).unwrap_or_default();
        buffer.clear();
        Ok(buffer)
    }

    /// Uploads the `rest` of the file and makes the object visible. `size` is that of the whole file.
    pub fn finish(&mut self, rest: Vec<u8>, size: u64, cancel: &Cancel) -> Result<Object> {
        let Some(upload) = self.multipart.clone() else {
            return block_on(cancel, self.bucket.put(&self.key, rest.into(), &self.metadata));
        };
        self.send(rest, cancel)?;
        while self.wait_for_oldest(cancel)?.is_some() {}
        let complete =
            self.bucket.complete_multipart(&self.key, &upload, &self.finished, size, &self.metadata);
        block_on(cancel, complete).inspect(|_| self.multipart = None)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let parts = std::mem::take(&mut self.in_flight);
        if let Some(upload) = self.multipart.take().filter(|_| self.pid == std::process::id()) {
            let abort = async {
                // A part that the store is still writing can outlive the abort, even if its request is dropped.
                let _ =
                    tokio::time::timeout(SETTLE_TIMEOUT, join_all(parts.into_iter().map(Task::settle))).await;
                Ok(tokio::time::timeout(ABORT_TIMEOUT, self.bucket.abort_multipart(&self.key, &upload)).await)
            };
            let _ = block_on(&Cancel::default(), abort);
        }
    }
}
