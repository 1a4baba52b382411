//! What opening keeps in the cache folder, so that it need not be worked out again.

mod entry;
mod indexed;
mod lock;

pub use entry::{Body, Entry};
pub(crate) use indexed::{Indexed, Stored, indexed};
pub(crate) use lock::FileLock;
