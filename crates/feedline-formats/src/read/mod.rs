//! Buffered reading and decompression of stored files.

mod buffered;
mod compression;

pub use buffered::BufferedReader;
pub(crate) use compression::read_all;
pub use compression::{Compression, inflate};
