//! For a server that ignores ranges: each object is downloaded once, and then read from a temporary file.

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

use super::Bucket;
use super::request::Pulse;
use crate::cache::scratch_file_in;
use crate::location::Object;

#[derive(Default)]
pub(super) struct Spool {
    folder: PathBuf,
    needed: AtomicBool,
    file: OnceCell<File>,
    end: AtomicU64,
    /// By key and version.
    starts: Mutex<HashMap<(Vec<u8>, String), Start>>,
}

/// Where an object starts in the file, once it is all there.
type Start = Arc<OnceCell<u64>>;

impl Spool {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    pub fn is_needed(&self) -> bool {
        self.needed.load(Ordering::SeqCst)
    }

    pub fn is_needed_from_now(&self) {
        self.needed.store(true, Ordering::SeqCst);
    }

    pub async fn read(&self, bucket: &Bucket, object: &Object, range: Range<u64>) -> Result<Vec<Bytes>> {
        let failed = |error| {
            Error::io(format!("{} (for a copy of {})", self.folder.display(), object.location), &error)
        };
        let file =
            self.file.get_or_try_init(|| async { scratch_file_in(&self.folder).map_err(failed) }).await?;
        let download = || async {
            let extend = |end: u64| end.checked_add(object.size);
            let start = self.end.fetch_update(Ordering::Relaxed, Ordering::Relaxed, extend);
            let start = start.map_err(|_| failed(std::io::ErrorKind::FileTooLarge.into()))?;
            let mut at = start;
            let keep = |bytes: Bytes| {
                at += bytes.len() as u64;
                file.write_all_at(&bytes, at - bytes.len() as u64).map_err(failed)
            };
            bucket.download(object, 0..object.size, &Pulse::new(), keep).await.map(|()| start)
        };
        let place = lock(&self.starts)
            .entry((object.location.path().into(), object.version.clone()))
            .or_default()
            .clone();
        let (start, mut bytes) =
            (place.get_or_try_init(download).await?, vec![0; (range.end - range.start) as usize]);
        file.read_exact_at(&mut bytes, start + range.start).map_err(failed)?;
        Ok(vec![bytes.into()])
    }
}
