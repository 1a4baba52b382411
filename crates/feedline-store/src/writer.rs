//! Writing a file as a stream, all or nothing.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::process::Task;
use crate::remote::{Bucket, LARGEST_PART, Multipart};
use crate::{Cancel, Draft, Error, ErrorKind, Location, Object, Reached, Result, Store, block_on};

const MOST_PARTS: usize = 10_000;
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
    pid: u32,
}

enum Sink {
    Local(Draft),
    Remote(Upload),
}

struct Upload {
    bucket: Arc<Bucket>,
    key: String,
    begun: Option<Arc<Multipart>>,
    /// Each gives its line of the list of parts, and its memory back.
    flying: VecDeque<Task<(String, Bytes)>>,
    landed: Vec<String>,
    pid: u32,
}

/// The size of the part that follows `count` others. Doubling keeps 10,000 of them enough for terabytes.
fn part_size(first: u64, count: usize) -> u64 {
    (first << (count / 1000)).min(LARGEST_PART)
}

impl Upload {
    fn part_size(&self) -> u64 {
        part_size(self.bucket.part_size, self.landed.len() + self.flying.len())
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
            return Err(ErrorKind::Storage.at(
                self.bucket.location(&self.key),
                "it is larger than an object can be. Write several files",
            ));
        }
        let upload = match &self.begun {
            Some(upload) => upload.clone(),
            None => {
                self.begun.insert(Arc::new(block_on(cancel, self.bucket.begin_parts(&self.key))?)).clone()
            }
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
        buffer.reserve_exact(self.part_size() as usize);
        Ok(buffer)
    }

    fn finish(&mut self, rest: Vec<u8>, size: u64, cancel: &Cancel) -> Result<Object> {
        let Some(upload) = self.begun.clone() else {
            return block_on(cancel, self.bucket.put(&self.key, rest.into()));
        };
        self.send(rest, cancel)?;
        while self.land(cancel)?.is_some() {}
        block_on(cancel, self.bucket.join_parts(&self.key, &upload, &self.landed, size))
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
                    bucket,
                    key: key.into(),
                    begun: None,
                    flying: VecDeque::new(),
                    landed: Vec::new(),
                    pid,
                })
            }
        };
        Ok(Self { target, sink: Some(sink), buffer: Vec::new(), size: 0, pid })
    }

    /// Fails if there is a file at `target` now. One that comes later is replaced.
    pub fn exclusive(store: &Store, target: Location, cancel: &Cancel) -> Result<Self> {
        match store.find_all(std::slice::from_ref(&target), cancel)?[0] {
            Some(_) => Err(ErrorKind::Exists.at(target, "there is such a file already. Choose another name")),
            None => Self::new(store, target),
        }
    }

    /// Begins with a copy of what is at `target`, if anything is.
    pub fn appending(store: &Arc<Store>, target: Location, cancel: &Cancel) -> Result<Self> {
        let mut writer = Self::new(store, target.clone())?;
        if let Some(old) = &store.find_all(&[target], cancel)?[0] {
            Reached(store, old).scan(cancel, |_, bytes| writer.write(bytes, cancel).map(|()| true))?;
        }
        Ok(writer)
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
                (room, _) => self
                    .buffer
                    .extend_from_slice(bytes.split_off(..room.min(bytes.len())).unwrap_or_default()),
            }
        }
        (self.sink, self.size) = (Some(sink), self.size + len);
        Ok(())
    }

    /// Makes what was written the target. A local file is synced first.
    pub fn commit(mut self, cancel: &Cancel) -> Result<Object> {
        match self.take_sink()? {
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
    use super::{MOST_PARTS, part_size};

    #[test]
    fn parts_grow_to_hold_the_largest_object_and_stay_within_the_limit() {
        let sizes: Vec<_> = (0..MOST_PARTS).map(|count| part_size(8 << 20, count)).collect();
        assert_eq!((sizes[999], sizes[1000]), (8 << 20, 16 << 20));
        assert!(sizes.iter().sum::<u64>() > 5 << 40 && sizes.iter().all(|&size| size <= 5 << 30));
    }
}
