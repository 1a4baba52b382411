//! Reads and writes local files, buckets, web servers and the Hugging Face Hub through one [`Store`].
//!
//! The crate covers URLs and patterns, credentials, ranged reads, the disk cache and all-or-nothing writes.

mod braces;
mod cache;
mod listing;
mod local;
mod location;
mod manage;
mod memory;
mod options;
mod pin;
mod reader;
mod redact;
mod remote;
mod repository;
mod resolve;
mod runtime;
mod scratch;
mod stamps;
mod store;
mod traffic;
mod transfer;
mod warning;
mod writer;

pub use braces::expand as expand_braces;
pub use cache::CacheOptions;
pub use listing::{Entry, FileInfo, Listing};
pub use local::{LocalFile, OpenFiles, StagedFile};
pub use location::{Location, Object, Origin, Scheme};
pub use manage::Listed;
pub use options::{Credentials, CredentialsProvider, StorageOptions};
pub use reader::FileReader;
pub use redact::without_secrets;
#[cfg(feature = "probes")]
#[doc(hidden)]
pub use remote::probes;
pub use resolve::Resolved;
pub use runtime::{block_on, spawn, spawn_blocking};
pub use scratch::{cache_folder, scratch_file_in};
pub use stamps::FolderStamps;
pub use store::Store;
pub use traffic::Traffic;
pub use transfer::StoredFile;
pub use writer::FileWriter;
