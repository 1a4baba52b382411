//! Keeps bytes that were fetched from a bucket or a web server on the local disk.

mod pages;
mod quota;
mod read_through;

pub(crate) use self::read_through::Cache;
pub use self::read_through::CacheOptions;
