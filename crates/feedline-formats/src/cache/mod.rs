//! What opening keeps in the cache folder, so that it need not be worked out again.

mod budget;
mod contents;
mod entry;
mod lock;
mod mapped;

pub(crate) use budget::Budget;
pub use contents::{Contents, Kind};
pub use entry::{Body, Entry};
pub use lock::FileLock;
pub(crate) use mapped::is_on_local_disk;
pub use mapped::share;
