//! What opening keeps in the cache folder, so that it need not be worked out again.

mod entry;
mod lock;

pub use entry::{Body, Entry};
pub use lock::FileLock;
