//! Writes a file as a stream, all or nothing.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use feedline_core::{Cancel, Error, ErrorKind, Result};

use crate::local::StagedFile;
use crate::location::{Location, Object};
use crate::memory::reserve;
use crate::reader::{CHUNK, FileReader};
use crate::remote::{Metadata, Upload};
use crate::store::Store;

const LOCAL_BUFFER: u64 = 1 << 20;

/// Writes a file that appears at its target only on [`Self::commit`]. A drop or a failure leaves the target as it was.
pub struct FileWriter {
    target: Location,
    /// `None` after a failure or the commit.
    sink: Option<Sink>,
    buffer: Vec<u8>,
    size: u64,
    /// Set when appending: the store, and the target's version when its content was copied.
    appends_to: Option<(Arc<Store>, Option<Object>)>,
    pid: u32,
}

enum Sink {
    Local(StagedFile),
    Remote(Upload),
}

impl FileWriter {
    pub fn new(store: &Store, target: Location) -> Result<Self> {
        let sink = if target.is_local() {
            Sink::Local(StagedFile::new(target.clone())?)
        } else {
            let (bucket, key) = store.bucket(&target)?;
            Sink::Remote(Upload::new(bucket, key)?)
        };
        let pid = std::process::id();
        Ok(Self { target, sink: Some(sink), buffer: Vec::new(), size: 0, appends_to: None, pid })
    }

    /// Announces the file's size before the first write, so that an upload can use parts of one size.
    pub(crate) fn expect_size(&mut self, size: u64) {
        if let Some(Sink::Remote(upload)) = &mut self.sink {
            upload.part_sizes = upload.part_sizes.holding(size);
        }
    }

    /// The metadata of a remote target. Changes take effect only before the first write.
    pub(crate) fn metadata(&mut self) -> Option<&mut Metadata> {
        if let Some(Sink::Remote(upload)) = &mut self.sink { Some(&mut upload.metadata) } else { None }
    }

    /// Sets the Content-Type of a remote target. A local file has none.
    pub fn with_content_type(mut self, content_type: Option<String>) -> Self {
        if let Some(metadata) = self.metadata() {
            metadata.content_type = content_type;
        }
        self
    }

    /// Like [`Self::new`], but fails if `target` exists now. A file that appears there later is replaced.
    pub fn exclusive(store: &Store, target: Location, cancel: &Cancel) -> Result<Self> {
        match store.find_all(std::slice::from_ref(&target), cancel)?[0] {
            Some(_) => Err(ErrorKind::Exists.at(target, "there is such a file already. Choose another name")),
            None => Self::new(store, target),
        }
    }

    /// Starts this empty file with a copy of its target, if that exists.
    ///
    /// The commit then fails if the target has changed, since it would drop what another writer has added.
    pub fn appending(mut self, store: &Arc<Store>, cancel: &Cancel) -> Result<Self> {
        let old = store.find_all(std::slice::from_ref(&self.target), cancel)?.remove(0);
        if let Some(old) = &old {
            FileReader::new(store.clone(), old.clone())?
                .for_each_chunk(cancel, |_, bytes| self.write(bytes, cancel).map(|()| true))?;
        }
        self.appends_to = Some((store.clone(), old));
        Ok(self)
    }

    /// The number of bytes written so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Takes the sink for one call. Only a call that succeeds puts it back, so a file with a hole cannot be committed.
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
            let capacity = match &sink {
                Sink::Local(_) => LOCAL_BUFFER,
                Sink::Remote(upload) => upload.part_size(),
            };
            // A full buffer is flushed only when more follows, so that a file of exactly one part is one request.
            match (capacity as usize - self.buffer.len(), &mut sink) {
                (0, Sink::Local(staged)) => {
                    // Large writes bypass the buffer, 64 MiB at a time so that they can be cancelled.
                    let direct = bytes.split_off(..(bytes.len() - 1).min(64 << 20)).unwrap_or_default();
                    let written =
                        staged.file().write_all(&self.buffer).and_then(|()| staged.file().write_all(direct));
                    written.map_err(|error| Error::io(&self.target, &error)).and_then(|()| cancel.check())?;
                    self.buffer.clear();
                }
                (0, Sink::Remote(upload)) => {
                    self.buffer = upload.send(std::mem::take(&mut self.buffer), cancel)?
                }
                (free, _) => {
                    let piece = bytes.split_off(..free.min(bytes.len())).unwrap_or_default();
                    // A small file gets no more memory than it needs, and a large one a whole part at once.
                    let more = if self.size + len > capacity { free } else { piece.len() };
                    let explain =
                        |error: Error| error.kind().at(&self.target, format!("{error}, or lower part_size"));
                    reserve(&mut self.buffer, more).map_err(explain)?;
                    self.buffer.extend_from_slice(piece);
                }
            }
        }
        (self.sink, self.size) = (Some(sink), self.size + len);
        Ok(())
    }

    /// Replaces the target with what was written. A local file is synced first.
    pub fn commit(mut self, cancel: &Cancel) -> Result<Object> {
        let sink = self.take_sink()?;
        if let Some((store, old)) = &self.appends_to
            && store.find_all(std::slice::from_ref(&self.target), cancel)?[0] != *old
        {
            let problem = "it changed after it was opened for appending, so nothing was added. Append again";
            return Err(ErrorKind::Storage.at(&self.target, problem));
        }
        match sink {
            Sink::Local(mut staged) => {
                staged.file().write_all(&self.buffer).map_err(|error| Error::io(&self.target, &error))?;
                staged.rename()
            }
            Sink::Remote(mut upload) => upload.finish(self.buffer, self.size, cancel),
        }
    }
}

impl Store {
    /// Turns `staged` into its target, by a rename or an upload. After a failure this can be tried again.
    pub fn publish(&self, staged: &mut StagedFile, cancel: &Cancel) -> Result<Object> {
        if staged.target().is_local() {
            return staged.rename();
        }
        let mut writer = FileWriter::new(self, staged.target().clone())?;
        let size = staged.object()?.size;
        writer.expect_size(size);
        let mut buffer = vec![0; size.min(CHUNK) as usize];
        for start in (0..size).step_by(CHUNK as usize) {
            let chunk = &mut buffer[..(size - start).min(CHUNK) as usize];
            staged.file().read_exact_at(chunk, start).map_err(|error| Error::io(staged.target(), &error))?;
            writer.write(chunk, cancel)?;
        }
        writer.commit(cancel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::StorageOptions;
    use crate::remote::MAX_PARTS;

    /// The size of each part that an upload to `endpoint` would have. No request is sent.
    fn part_sizes(endpoint: &str, size: Option<u64>) -> Vec<u64> {
        let options =
            StorageOptions { endpoint_url: Some(endpoint.into()), anon: true, ..Default::default() };
        let mut writer =
            FileWriter::new(&Store::new(&options), Location::parse("s3://b/k").unwrap()).unwrap();
        size.inspect(|size| writer.expect_size(*size));
        let Some(Sink::Remote(upload)) = &writer.sink else { panic!("it is in a bucket") };
        (0..MAX_PARTS).map(|count| upload.part_sizes.after(count)).collect()
    }

    #[test]
    fn parts_grow_to_hold_the_largest_object_and_stay_within_the_limit() {
        let sizes = part_sizes("http://127.0.0.1:1", None);
        assert_eq!((sizes[4999], sizes[5000]), (8 << 20, 16 << 20));
        assert!(sizes.iter().sum::<u64>() > 5 << 40 && sizes.iter().all(|&size| size <= 5 << 30));
    }

    #[test]
    fn parts_are_equal_for_r2_and_for_a_known_size() {
        assert_eq!(part_sizes("http://account.r2.cloudflarestorage.com", None), [8 << 20; MAX_PARTS]);
        assert_eq!(part_sizes("http://127.0.0.1:1", Some(1 << 30)), [8 << 20; MAX_PARTS]);
        assert_eq!(part_sizes("http://127.0.0.1:1", Some(1 << 40)), [105 << 20; MAX_PARTS]);
    }
}
