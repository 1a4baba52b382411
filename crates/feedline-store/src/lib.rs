//! Where data lies: URLs and patterns, credentials, ranged reads, the cache and all-or-nothing writes.

mod braces;
mod cache;
mod draft;
mod local;
mod location;
mod manage;
mod options;
mod process;
mod reader;
mod remote;
mod resolve;
mod store;
mod traffic;
mod transfer;
mod walk;
mod writer;

pub use braces::expand as expand_braces;
pub use cache::{CacheOptions, cache_folder, scratch_file, scratch_file_in};
pub use draft::Draft;
pub use local::{LocalFile, OpenFiles};
pub use location::{Location, Object, Origin, Scheme, without_secrets};
pub use manage::Listed;
pub use options::{Credentials, CredentialsProvider, StorageOptions};
pub use process::{PerProcess, block_on, spawn, spawn_blocking};
pub use reader::FileReader;
#[cfg(feature = "probes")]
#[doc(hidden)]
pub use remote::probes;
pub use resolve::Named;
pub use store::Store;
pub use traffic::Traffic;
pub use transfer::Reached;
pub use walk::{Entry, Listing, Stamp};
pub use writer::FileWriter;

/// Makes room for `more` bytes in `buffer`. A failed allocation is an error, and does not abort the process.
fn reserve(buffer: &mut Vec<u8>, more: usize) -> feedline_core::Result<()> {
    buffer.try_reserve(more).map_err(|_| {
        let total = buffer.len().saturating_add(more);
        feedline_core::ErrorKind::Storage
            .error(format!("a buffer of {total} bytes cannot be allocated. Free some memory"))
    })
}
