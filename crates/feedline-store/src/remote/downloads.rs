//! Serves ranges from a server that ignores Range: each object is downloaded once, into a temporary file.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use feedline_core::{Error, Result, lock};
use tokio::sync::OnceCell;

use crate::location::Object;
use crate::scratch::scratch_file_in;

#[derive(Default)]
pub(super) struct FullDownloads {
    folder: PathBuf,
    is_needed: AtomicBool,
    /// One file holds all the objects, one after another.
    file: OnceCell<File>,
    /// The end of the part of `file` that has been given to objects.
    end: AtomicU64,
    /// The offset of each object in `file`, which is set once the object is complete.
    starts: Mutex<HashMap<KeyAndVersion, Arc<OnceCell<u64>>>>,
}

type KeyAndVersion = (Vec<u8>, String);

/// Takes the bytes of a download, in order.
pub(super) type Sink<'a> = Box<dyn FnMut(Bytes) -> Result<()> + Send + 'a>;

impl FullDownloads {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    /// Whether the server has been seen to ignore a range.
    pub fn is_needed(&self) -> bool {
        self.is_needed.load(Ordering::SeqCst)
    }

    pub fn set_needed(&self) {
        self.is_needed.store(true, Ordering::SeqCst);
    }

    /// Reads `range` of `object`. The first read of an object calls `download`, and the others wait for that.
    pub async fn read<'a, F: Future<Output = Result<()>>>(
        &'a self,
        object: &'a Object,
        range: Range<u64>,
        download: impl FnOnce(Sink<'a>) -> F,
    ) -> Result<Bytes> {
        let failed = move |error| {
            Error::io(format!("{} (for a copy of {})", self.folder.display(), object.location), &error)
        };
        let file =
            self.file.get_or_try_init(|| async { scratch_file_in(&self.folder).map_err(failed) }).await?;
        let append_object = || async {
            let extend = |end: u64| end.checked_add(object.size);
            let start = self.end.fetch_update(Ordering::Relaxed, Ordering::Relaxed, extend);
            let start = start.map_err(|_| failed(std::io::ErrorKind::FileTooLarge.into()))?;
            let mut offset = start;
            let sink = move |bytes: Bytes| {
                file.write_all_at(&bytes, offset).map_err(failed)?;
                offset += bytes.len() as u64;
                Ok(())
            };
            download(Box::new(sink)).await.map(|()| start)
        };
        let key = (object.location.path().into(), object.version.clone());
        let start = lock(&self.starts).entry(key).or_default().clone();
        let start = start.get_or_try_init(append_object).await?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, start + range.start).map_err(failed)?;
        Ok(bytes.into())
    }
}
