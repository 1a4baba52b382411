//! Talks to object stores, web servers and the Hugging Face Hub.
//!
//! `object_store` signs the requests and obtains tokens. The requests themselves are made here, because its
//! clients hide Retry-After, lose folder markers, cannot list with V1, and fail on a key with two slashes.
//!
//! The operations in `list`, `stat`, `read` and `write` build on `retry`, which builds on the single attempts of `send`.

mod activity;
mod auth;
mod bucket;
mod connections;
mod downloads;
mod failure;
mod headers;
mod hub;
mod hub_lookup;
mod list;
#[cfg(feature = "probes")]
pub mod probes;
mod read;
mod retry;
mod route;
mod send;
mod settings;
mod stat;
mod upload;
mod write;
mod xml;

pub(crate) use self::bucket::{Bucket, DEFAULT_PART};
pub(crate) use self::read::{REQUEST_BYTES, copy_chunks};
pub(crate) use self::settings::Environment;
pub(crate) use self::stat::Provenance;
#[cfg(test)]
pub(crate) use self::upload::MAX_PARTS;
pub(crate) use self::upload::Upload;
pub(crate) use self::write::Metadata;
