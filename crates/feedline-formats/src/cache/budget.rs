//! Keeps the indexes and entries in the cache folder within their budget, across all the processes that share it.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use feedline_core::{Limit, Result};
use feedline_store::cache_folder;

use super::contents::{Contents, DISK_BLOCK, Kind};

/// The files are counted whenever this fraction of the budget has been written.
const COUNTS: u64 = 16;
/// A use is recorded only if the last is this long ago, which spares most reads a write.
const RECENT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Budget {
    pub folder: PathBuf,
    limit: u64,
}

impl Budget {
    pub fn new() -> Result<Self> {
        Ok(Self { folder: cache_folder(), limit: Limit::INDEX_CACHE_BYTES.get()? })
    }

    /// Makes room for a file of `bytes`. A process that has an evicted file open or mapped is not disturbed.
    pub fn reserve(&self, bytes: u64) {
        // The ledger grows by a byte for each block that is written, so appending needs no lock.
        let ledger = File::options().append(true).create(true).open(self.folder.join("index-ledger"));
        let Ok(mut ledger) = ledger else { return };
        let _ = ledger.write_all(&vec![0; bytes.div_ceil(DISK_BLOCK) as usize]);
        let share = self.limit / COUNTS;
        if ledger.metadata().is_ok_and(|written| written.len() * DISK_BLOCK > share)
            && ledger.set_len(0).is_ok()
        {
            let most = self.limit.saturating_sub(share + bytes.next_multiple_of(DISK_BLOCK));
            Contents::of(&self.folder, &[Kind::Indexes]).prune(most, SystemTime::UNIX_EPOCH);
        }
    }

    /// Records that `file` is in use, so that it is evicted late.
    pub fn touch(file: &File) {
        let changed = file.metadata().and_then(|metadata| metadata.modified());
        if changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > RECENT)) {
            let _ = file.set_modified(SystemTime::now());
        }
    }
}
