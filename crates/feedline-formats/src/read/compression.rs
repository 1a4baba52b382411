//! Detects gzip, zstd, bzip2 and xz, and decompresses them within a limit.

use std::io::{self, Read};

use feedline_core::path::{has_ending, split_ending};
use feedline_core::{Error, ErrorKind, Limit, Result};
use feedline_store::Object;
use liblzma::stream::{CONCATENATED, Stream};

use super::buffered::BufferedReader;

/// The most memory that unpacking xz may take. Its highest preset needs 65 MiB.
const XZ_MEMORY: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl Compression {
    /// The compression that a file's first bytes announce, if any.
    pub(crate) fn detect(reader: &mut BufferedReader) -> Result<Option<Self>> {
        let mut magic = [0; 10];
        reader.fill(0, &mut magic)?;
        Ok(match magic {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // The second pattern is a skippable frame, which `pzstd` writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', b'&', b'S', b'Y'] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        })
    }

    pub fn decoder<'a>(self, compressed: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(compressed)),
            Self::Zstd => Box::new(zstd::Decoder::new(compressed)?),
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(compressed)),
            Self::Xz => {
                let stream = Stream::new_stream_decoder(XZ_MEMORY, CONCATENATED)?;
                Box::new(liblzma::read::XzDecoder::new_stream(compressed, stream))
            }
        })
    }
}

/// Reads all of `stream` into `out`, and fails past `limit` bytes. `out` grows only as bytes arrive.
pub fn inflate(stream: impl Read, limit: u64, out: &mut Vec<u8>) -> io::Result<()> {
    out.clear();
    stream.take(limit.saturating_add(1)).read_to_end(out)?;
    if out.len() as u64 > limit {
        return Err(io::Error::other(format!("its size is {}", Limit::INFLATED_BYTES.exceeded(limit))));
    }
    Ok(())
}

/// Reads all of `stream`, which is the content of `object`, within the limit on decompressed bytes.
pub(crate) fn read_all(object: &Object, stream: impl Read) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), Limit::INFLATED_BYTES.get()?);
    let failed =
        |problem: String| ErrorKind::Data.at(&object.location, format!("it cannot be read: {problem}"));
    if object.size > limit {
        return Err(failed(format!("its size is {}", Limit::INFLATED_BYTES.exceeded(limit))));
    }
    inflate(stream, limit, &mut bytes)
        .map_err(|error| error.downcast::<Error>().unwrap_or_else(|error| failed(error.to_string())))?;
    bytes.shrink_to_fit();
    Ok(bytes)
}

/// `path` without an ending such as `.gz`.
pub(crate) fn without_compression(path: &[u8]) -> &[u8] {
    if has_ending(path, &["gz", "zst", "zstd", "bz2", "xz"]) { split_ending(path).0 } else { path }
}
