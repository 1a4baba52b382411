//! Where data lies: URLs and patterns, credentials, ranged reads and all-or-nothing writes.
//!
//! The error type, the cancel token and the limits live here too, since every later stage shares them.

mod braces;
mod cancel;
mod draft;
mod error;
mod limits;
mod local;
mod location;
mod options;
mod process;
mod resolve;
mod s3;
mod store;

pub use cancel::Cancel;
pub use draft::Draft;
pub use error::{Error, ErrorKind, Result, printable};
pub use limits::Limit;
pub use local::OpenFiles;
pub use location::{Location, Object};
pub use options::StorageOptions;
pub use process::{PerProcess, block_on, spawn};
pub use resolve::Wanted;
pub use store::Store;

/// Locks `mutex`. A panic is reported where it happens, so it need not fail every later lock too.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
