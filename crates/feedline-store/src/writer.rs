//! Writing a file as a stream, all or nothing.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use feedline_core::{Cancel, Error, ErrorKind, Result};

use crate::draft::Draft;
use crate::location::{Location, Object};
use crate::process::{Task, block_on};
use crate::remote::{Bucket, LARGEST_PART, Metadata, Multipart};
use crate::reserve;
use crate::store::Store;
use crate::transfer::Reached;

const MOST_PARTS: usize = 10_000;
/// Where the size is not known, parts double after this many, and again after every tenth as many.
const EQUAL_PARTS: usize = 5_000;
/// Parts on their way take no more than this, unless two alone do.
const BYTES_IN_FLIGHT: u64 = 64 << 20;
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);
const LOCAL_BUFFER: u64 = 1 << 20;

/// Nothing is seen at its target until [`Self::commit`]. Dropping it, or any failure, leaves what was there.
pub struct FileWriter {
    target: Location,
    /// `None` once it has failed or been committed.
    sink: Option<Sink>,
    buffer: Vec<u8>,
    size: u64,
    /// When appending: the store, and what was at the target when it was copied.
    appends_to: Option<(Arc<Store>, Option<Object>)>,
    pid: u32,
}

enum Sink {
    Local(Draft),
    Remote(Upload),
}

struct Upload {
    bucket: Arc<Bucket>,
    key: String,
    metadata: Metadata,
    parts: PartSizes,
    begun: Option<Arc<Multipart>>,
    /// Each gives its line of the list of parts, and its memory back.
    flying: VecDeque<Task<(String, Bytes)>>,
    landed: Vec<String>,
    pid: u32,
}

#[derive(Clone, Copy)]
struct PartSizes {
    first: u64,
    /// Growing parts keep 10,000 of them enough for terabytes, but Cloudflare R2 refuses them.
    grow: bool,
}

impl PartSizes {
    /// The size of the part that follows `count` others.
    fn after(self, count: usize) -> u64 {
        let doublings = count
            .checked_sub(EQUAL_PARTS)
            .filter(|_| self.grow)
            .map_or(0, |past| 1 + past / (EQUAL_PARTS / 10));
        (self.first << doublings).min(LARGEST_PART)
    }

    /// Equal parts that hold a file of `size` bytes.
    fn holding(self, size: u64) -> Self {
        Self {
            first: self.first.max(size.div_ceil(MOST_PARTS as u64).next_multiple_of(1 << 20)),
            grow: false,
        }
    }
}

impl Upload {
    fn part_size(&self) -> u64 {
        self.parts.after(self.landed.len() + self.flying.len())
    }

    fn land(&mut self, cancel: &Cancel) -> Result<Option<Bytes>> {
        let Some(task) = self.flying.pop_front() else { return Ok(None) };
        let (line, memory) = task.wait(cancel)?;
        self.landed.push(line);
        Ok(Some(memory))
    }

    /// Sends `part` on its way, and gives a buffer for the next.
    fn send(&mut self, part: Vec<u8>, cancel: &Cancel) -> Result<Vec<u8>> {
        let number = 1 + self.landed.len() + self.flying.len();
        if number > MOST_PARTS {
            let most: u64 = (0..MOST_PARTS).map(|count| self.parts.after(count)).sum();
            let problem = format!(
                "it is larger than the {} GiB that 10,000 parts hold. Raise part_size in storage_options, or write several files",
                most >> 30
            );
            return Err(ErrorKind::Storage.at(self.bucket.location(&self.key), problem));
        }
        let upload = match &self.begun {
            Some(upload) => upload.clone(),
            None => self
                .begun
                .insert(Arc::new(block_on(cancel, self.bucket.begin_parts(&self.key, &self.metadata))?))
                .clone(),
        };
        let (bucket, key, part) = (self.bucket.clone(), self.key.clone(), Bytes::from(part));
        self.flying.push_back(Task::start(async move {
            Ok((bucket.put_part(&key, &upload, number, part.clone()).await?, part))
        })?);
        let mut spare = None;
        while self.flying.len() as u64 >= (BYTES_IN_FLIGHT / self.part_size()).max(2)
            || self.flying.front().is_some_and(Task::has_ended)
        {
            spare = self.land(cancel)?;
        }
        let mut buffer =
            spare.and_then(|memory| memory.try_into_mut().ok()).map(Vec::from).unwrap_or_default();
        buffer.clear();
        Ok(buffer)
    }

    fn finish(&mut self, rest: Vec<u8>, size: u64, cancel: &Cancel) -> Result<Object> {
        let Some(upload) = self.begun.clone() else {
            return block_on(cancel, self.bucket.put(&self.key, rest.into(), &self.metadata));
        };
        self.send(rest, cancel)?;
        while self.land(cancel)?.is_some() {}
        block_on(cancel, self.bucket.join_parts(&self.key, &upload, &self.landed, size, &self.metadata))
            .inspect(|_| self.begun = None)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.flying.clear();
        if let Some(upload) = self.begun.take().filter(|_| self.pid == std::process::id()) {
            let abort = async {
                Ok(tokio::time::timeout(ABORT_TIMEOUT, self.bucket.abort_parts(&self.key, &upload)).await)
            };
            let _ = block_on(&Cancel::default(), abort);
        }
    }
}

impl FileWriter {
    pub fn new(store: &Store, target: Location) -> Result<Self> {
        let pid = std::process::id();
        let sink = match target.is_local() {
            true => Sink::Local(Draft::new(target.clone())?),
            false => {
                let (bucket, key) = store.bucket(&target)?;
                bucket.check_writable(key)?;
                if key.ends_with('/') {
                    return Err(ErrorKind::Argument.at(&target, "it is a folder. Name a file in it"));
                }
                Sink::Remote(Upload {
                    parts: PartSizes { first: bucket.part_size, grow: !bucket.wants_equal_parts() },
                    bucket,
                    metadata: Metadata::default(),
                    key: key.into(),
                    begun: None,
                    flying: VecDeque::new(),
                    landed: Vec::new(),
                    pid,
                })
            }
        };
        Ok(Self { target, sink: Some(sink), buffer: Vec::new(), size: 0, appends_to: None, pid })
    }

    /// Says how large the file will be, before anything is written, so that parts of one size can hold it.
    pub(crate) fn expect_size(&mut self, size: u64) {
        if let Some(Sink::Remote(upload)) = &mut self.sink {
            upload.parts = upload.parts.holding(size);
        }
    }

    /// What is stored with an object. It counts only if it is set before anything is written.
    pub(crate) fn metadata(&mut self) -> Option<&mut Metadata> {
        if let Some(Sink::Remote(upload)) = &mut self.sink { Some(&mut upload.metadata) } else { None }
    }

    /// Gives an object its Content-Type. A local file has none.
    pub fn with_content_type(mut self, content_type: Option<String>) -> Self {
        if let Some(metadata) = self.metadata() {
            metadata.content_type = content_type;
        }
        self
    }

    /// Fails if there is a file at `target` now. One that comes later is replaced.
    pub fn exclusive(store: &Store, target: Location, cancel: &Cancel) -> Result<Self> {
        match store.find_all(std::slice::from_ref(&target), cancel)?[0] {
            Some(_) => Err(ErrorKind::Exists.at(target, "there is such a file already. Choose another name")),
            None => Self::new(store, target),
        }
    }

    /// Begins this empty file with a copy of what is at its target, if anything is.
    ///
    /// The commit then fails if the target has changed, since it would drop what another writer has added.
    pub fn appending(mut self, store: &Arc<Store>, cancel: &Cancel) -> Result<Self> {
        let old = store.find_all(std::slice::from_ref(&self.target), cancel)?.remove(0);
        if let Some(old) = &old {
            Reached(store, old).scan(cancel, |_, bytes| self.write(bytes, cancel).map(|()| true))?;
        }
        self.appends_to = Some((store.clone(), old));
        Ok(self)
    }

    /// The bytes that have been written.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The sink is put back only by a call that succeeds, so nothing with a hole in it can be committed.
    fn take_sink(&mut self) -> Result<Sink> {
        let problem = "it was not written, since a write failed or was interrupted, or the process forked. Write it again";
        self.sink
            .take()
            .filter(|_| self.pid == std::process::id())
            .ok_or_else(|| ErrorKind::Closed.at(&self.target, problem))
    }

    pub fn write(&mut self, mut bytes: &[u8], cancel: &Cancel) -> Result<()> {
        let (mut sink, len) = (self.take_sink()?, bytes.len() as u64);
        while !bytes.is_empty() {
            let full = match &sink {
                Sink::Local(_) => LOCAL_BUFFER,
                Sink::Remote(upload) => upload.part_size(),
            };
            // A full buffer waits for one more byte, so that a file of just that size takes one request.
            match (full as usize - self.buffer.len(), &mut sink) {
                (0, Sink::Local(draft)) => {
                    let direct = bytes.split_off(..(bytes.len() - 1).min(64 << 20)).unwrap_or_default();
                    let written =
                        draft.file().write_all(&self.buffer).and_then(|()| draft.file().write_all(direct));
                    written.map_err(|error| Error::io(&self.target, &error)).and_then(|()| cancel.check())?;
                    self.buffer.clear();
                }
                (0, Sink::Remote(upload)) => {
                    self.buffer = upload.send(std::mem::take(&mut self.buffer), cancel)?
                }
                (room, _) => {
                    let some = bytes.split_off(..room.min(bytes.len())).unwrap_or_default();
                    // A small file gets no more memory than it needs, and a large one a whole part at once.
                    let is_large = self.size + len > full;
                    reserve(&mut self.buffer, if is_large { room } else { some.len() }).map_err(|error| {
                        error.kind().at(&self.target, format!("{error}, or lower part_size"))
                    })?;
                    self.buffer.extend_from_slice(some);
                }
            }
        }
        (self.sink, self.size) = (Some(sink), self.size + len);
        Ok(())
    }

    /// Makes what was written the target. A local file is synced first.
    pub fn commit(mut self, cancel: &Cancel) -> Result<Object> {
        let sink = self.take_sink()?;
        if let Some((store, old)) = &self.appends_to
            && store.find_all(std::slice::from_ref(&self.target), cancel)?[0] != *old
        {
            let problem = "it changed after it was opened for appending, so nothing was added. Append again";
            return Err(ErrorKind::Storage.at(&self.target, problem));
        }
        match sink {
            Sink::Local(mut draft) => {
                draft.file().write_all(&self.buffer).map_err(|error| Error::io(&self.target, &error))?;
                draft.rename()
            }
            Sink::Remote(mut upload) => upload.finish(self.buffer, self.size, cancel),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StorageOptions;

    /// Nothing is sent.
    fn part_sizes(endpoint: &str, size: Option<u64>) -> Vec<u64> {
        let options =
            StorageOptions { endpoint_url: Some(endpoint.into()), anon: true, ..Default::default() };
        let mut writer =
            FileWriter::new(&Store::new(&options), Location::parse("s3://b/k").unwrap()).unwrap();
        size.inspect(|size| writer.expect_size(*size));
        let Some(Sink::Remote(upload)) = &writer.sink else { panic!("it is in a bucket") };
        (0..MOST_PARTS).map(|count| upload.parts.after(count)).collect()
    }

    #[test]
    fn parts_grow_to_hold_the_largest_object_and_stay_within_the_limit() {
        let sizes = part_sizes("http://127.0.0.1:1", None);
        assert_eq!((sizes[4999], sizes[5000]), (8 << 20, 16 << 20));
        assert!(sizes.iter().sum::<u64>() > 5 << 40 && sizes.iter().all(|&size| size <= 5 << 30));
    }

    #[test]
    fn parts_are_equal_for_r2_and_for_a_known_size() {
        assert_eq!(part_sizes("http://account.r2.cloudflarestorage.com", None), [8 << 20; MOST_PARTS]);
        assert_eq!(part_sizes("http://127.0.0.1:1", Some(1 << 30)), [8 << 20; MOST_PARTS]);
        assert_eq!(part_sizes("http://127.0.0.1:1", Some(1 << 40)), [105 << 20; MOST_PARTS]);
    }
}
