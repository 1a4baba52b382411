//! Buffered reading and decompression of stored files.

mod buffered;
mod compression;
mod unpack;

pub use buffered::BufferedReader;
pub use compression::{Compression, inflate};
pub(crate) use compression::{read_all, without_compression};
pub(crate) use unpack::unpack;
