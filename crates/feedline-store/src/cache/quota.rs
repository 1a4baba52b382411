//! Keeps the cache within its size limit, across all the processes that share it.
//!
//! Only files that have not been used since the dataset was opened are evicted. An epoch reads everything once, so with
//! data larger than the cache, plain LRU eviction would lose each page before its next use.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use feedline_core::PerProcess;

/// The space that even the smallest file takes.
const DISK_BLOCK: u64 = 4096;
/// How long to wait for the ledger's lock. After that its holder is presumed stopped, and the cache counts as full.
const LEDGER_WAIT: Duration = Duration::from_secs(5);
/// How long a cache that was found full is left alone before space is looked for again.
const FULL_FOR: Duration = Duration::from_secs(60);

pub(super) struct Quota {
    pub folder: PathBuf,
    limit: Option<u64>,
    opened_at: SystemTime,
    /// When the cache was last found full. The mutex also lets only one thread at a time wait for the ledger.
    full_since: PerProcess<Mutex<Option<Instant>>>,
}

/// The locked file that counts the bytes in use. A kill can leave the count too high until the next recount.
struct Ledger(File);

impl Drop for Ledger {
    /// Unlocks explicitly, because a forked child's copy of the descriptor would keep the lock after a close.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Ledger {
    /// Returns `None` if the ledger is new or damaged.
    fn read(&self) -> Option<u64> {
        let mut words = [[0; 8]; 2];
        self.0.read_exact_at(words.as_flattened_mut(), 0).ok()?;
        let [used, complement] = words.map(u64::from_le_bytes);
        (used == !complement).then_some(used)
    }

    fn write(&self, used: u64) -> io::Result<()> {
        self.0.write_all_at([used, !used].map(u64::to_le_bytes).as_flattened(), 0)
    }
}

fn open_or_create(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

impl Quota {
    pub fn new(folder: PathBuf, limit: Option<u64>) -> Self {
        Self { folder, limit, opened_at: SystemTime::now(), full_since: PerProcess::new() }
    }

    /// Fails if the folder cannot be written. Also evicts files if the limit is lower than an earlier job's.
    pub fn check(&self) -> io::Result<()> {
        self.lock_ledger()?.map_or(Ok(()), |ledger| self.reserve(&ledger, 0).map(drop))
    }

    /// Returns `None` if the lock is not released within [`LEDGER_WAIT`].
    fn lock_ledger(&self) -> io::Result<Option<Ledger>> {
        let (file, began) = (open_or_create(&self.folder.join("ledger"))?, Instant::now());
        // A file system with no locks gives another error, and then the limit is only roughly kept.
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            if began.elapsed() > LEDGER_WAIT {
                return Ok(None);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(Some(Ledger(file)))
    }

    /// Opens the segment file at `path`, or creates it with `len` bytes. Returns `None` if the cache is full.
    pub fn open(&self, path: &Path, len: u64) -> io::Result<Option<File>> {
        let existing = || {
            let file = File::options().write(true).open(path).ok()?;
            file.metadata().is_ok_and(|metadata| metadata.len() == len).then_some(file)
        };
        if let Some(file) = existing() {
            return Ok(Some(file));
        }
        let mut full_since = self.full_since.lock();
        if full_since.is_some_and(|since| since.elapsed() < FULL_FOR) {
            return Ok(None);
        }
        let ledger = self.lock_ledger()?;
        match (existing(), &ledger) {
            (Some(file), _) => Ok(Some(file)),
            (None, Some(ledger)) if self.reserve(ledger, len.next_multiple_of(DISK_BLOCK))? => {
                let file = open_or_create(path)?;
                file.set_len(len).map(|()| Some(file))
            }
            _ => {
                *full_since = Some(Instant::now());
                Ok(None)
            }
        }
    }

    /// Adds `wanted` bytes to the ledger, evicting files if need be. Returns whether they fit.
    fn reserve(&self, ledger: &Ledger, wanted: u64) -> io::Result<bool> {
        let limit = |used: u64| -> io::Result<u64> {
            if let Some(limit) = self.limit {
                return Ok(limit);
            }
            let disk = rustix::fs::fstatvfs(&ledger.0)?;
            Ok((used + disk.f_bavail * disk.f_frsize) / 2)
        };
        let used = match ledger.read() {
            Some(used) if used + wanted <= limit(used)? => used,
            _ => {
                let mut files = self.files();
                let mut used = files.iter().map(|(_, len, _)| len).sum();
                let limit = limit(used)?;
                // Evicting frees at least a tenth of the limit, so that recounts stay rare.
                let must_evict = used + wanted > limit && wanted <= limit;
                let goal = if must_evict { limit - wanted.max(limit / 10) } else { limit };
                files.sort();
                for (_, len, path) in files.into_iter().take_while(|(used_at, ..)| *used_at < self.opened_at)
                {
                    if used > goal && fs::remove_file(path).is_ok() {
                        used -= len;
                    }
                }
                used
            }
        };
        let fits = used + wanted <= limit(used)?;
        ledger.write(if fits { used + wanted } else { used })?;
        match self.limit {
            None if !fits => {
                Err(io::Error::other("it has taken half the disk's free space, and no size was given"))
            }
            _ => Ok(fits),
        }
    }

    /// Every segment file: the time of its last use, the space that it takes, and its path.
    fn files(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let folders =
            (0..=255).filter_map(|number: u8| self.folder.join(format!("{number:02x}")).read_dir().ok());
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len().next_multiple_of(DISK_BLOCK), entry.path()))
        };
        folders.flatten().flatten().filter_map(describe).collect()
    }
}
