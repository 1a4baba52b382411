//! Lets one process on a machine make a file of the cache, while the others wait for it.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use feedline_core::{Cancel, Result};

/// The system releases the lock if its holder dies. If its file cannot be made it locks nothing, and at worst two
/// processes then do the same work.
pub struct FileLock(Option<File>);

impl FileLock {
    /// Takes the lock on the making of the file at `path`. Without `wait`, `None` says that another has it.
    pub fn acquire(path: &Path, wait: bool, cancel: &Cancel) -> Result<Option<Self>> {
        let create = || {
            fs::create_dir_all(path.parent()?).and_then(|()| File::create(path.with_extension("lock"))).ok()
        };
        let lock = Self(create());
        while lock.0.as_ref().is_some_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock))) {
            if !wait {
                return Ok(None);
            }
            cancel.check()?;
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Some(lock))
    }
}

impl Drop for FileLock {
    /// Closing is not enough: a forked child would keep the lock alive.
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(File::unlock);
    }
}
