//! Keeping the cache within its size, among all the processes that share it.
//!
//! Only what has not been used since the dataset was opened is evicted. An epoch reads everything once, so
//! a cache that made room for the rest of larger data would have lost each page before its next use.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use feedline_core::lock;

use crate::process::PerProcess;

/// What a file system gives even the smallest file.
const BLOCK: u64 = 4096;
/// Past this, whoever holds the ledger is taken to be stopped, and the cache to be full for a while.
const LEDGER_WAIT: Duration = Duration::from_secs(5);
const FULL_FOR: Duration = Duration::from_secs(60);

pub(super) struct Room {
    pub folder: PathBuf,
    limit: Option<u64>,
    opened: SystemTime,
    /// When it was last found full. The lock lets one thread at a time wait for the ledger.
    full: PerProcess<Mutex<Option<Instant>>>,
}

/// The count of bytes in use, locked. A kill can leave it too high, which the next count mends.
struct Ledger(File);

impl Drop for Ledger {
    /// Closing is not enough: a forked child would keep the lock alive.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Ledger {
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

fn open_or_make(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

impl Room {
    pub fn new(folder: PathBuf, limit: Option<u64>) -> Self {
        Self { folder, limit, opened: SystemTime::now(), full: PerProcess::new() }
    }

    /// Fails if nothing can be written here. A limit that is lower than an earlier one takes effect.
    pub fn check(&self) -> io::Result<()> {
        self.ledger()?.map_or(Ok(()), |ledger| self.take(&ledger, 0).map(drop))
    }

    fn ledger(&self) -> io::Result<Option<Ledger>> {
        let (file, began) = (open_or_make(&self.folder.join("ledger"))?, Instant::now());
        // A file system with no locks gives another error, and then the limit is only roughly kept.
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            if began.elapsed() > LEDGER_WAIT {
                return Ok(None);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(Some(Ledger(file)))
    }

    /// The file at `path`, which is made `len` long if it is not there and there is room.
    pub fn open(&self, path: &Path, len: u64) -> io::Result<Option<File>> {
        let existing = || {
            let file = File::options().write(true).open(path).ok()?;
            file.metadata().is_ok_and(|metadata| metadata.len() == len).then_some(file)
        };
        if let Some(file) = existing() {
            return Ok(Some(file));
        }
        let mut full = lock(self.full.get_or(Mutex::default));
        if full.is_some_and(|since| since.elapsed() < FULL_FOR) {
            return Ok(None);
        }
        let ledger = self.ledger()?;
        match (existing(), &ledger) {
            (Some(file), _) => Ok(Some(file)),
            (None, Some(ledger)) if self.take(ledger, len.next_multiple_of(BLOCK))? => {
                let file = open_or_make(path)?;
                file.set_len(len).map(|()| Some(file))
            }
            _ => {
                *full = Some(Instant::now());
                Ok(None)
            }
        }
    }

    /// Books `wanted` bytes, if they can be had.
    fn take(&self, ledger: &Ledger, wanted: u64) -> io::Result<bool> {
        let limit = |used: u64| match self.limit {
            Some(limit) => Ok::<_, io::Error>(limit),
            None => rustix::fs::fstatvfs(&ledger.0)
                .map(|disk| (used + disk.f_bavail * disk.f_frsize) / 2)
                .map_err(Into::into),
        };
        let mut used = ledger.read().unwrap_or(u64::MAX / 2);
        if used == u64::MAX / 2 || used + wanted > limit(used)? {
            let mut files = self.files();
            used = files.iter().map(|(_, len, _)| len).sum();
            let most = limit(used)?;
            // A tenth more than is needed goes, so that counting stays rare.
            let goal = if used + wanted > most && wanted <= most {
                (most - most / 10).min(most - wanted)
            } else {
                most
            };
            files.sort();
            for (_, len, path) in files.into_iter().take_while(|(used_at, ..)| *used_at < self.opened) {
                if used > goal && fs::remove_file(path).is_ok() {
                    used -= len;
                }
            }
        }
        let fits = used + wanted <= limit(used)?;
        ledger.write(if fits { used + wanted } else { used })?;
        match self.limit {
            None if !fits => {
                Err(io::Error::other("it has taken half the disk's free space, and no size was given"))
            }
            _ => Ok(fits),
        }
    }

    /// When each was last used, what it takes, and its path.
    fn files(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let folders =
            (0..=255).filter_map(|number: u8| self.folder.join(format!("{number:02x}")).read_dir().ok());
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len().next_multiple_of(BLOCK), entry.path()))
        };
        folders.flatten().flatten().filter_map(describe).collect()
    }
}
