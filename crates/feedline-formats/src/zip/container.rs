//! Decompresses the members of a zip and checks their CRCs.

use std::io::{self, Read};

use feedline_core::{DecodeError, Limit};
use feedline_store::Object;
use rawzip::CompressionMethod as Method;

use crate::container::Container;
use crate::content::Content;
use crate::files::Table;
use crate::read::inflate;
use crate::record::{Member, Record};

/// The fixed part of the header before each member's data.
pub(super) const LOCAL_HEADER: usize = 30;
/// The compression methods that [`extract`] reads.
pub(super) const METHODS: [Method; 4] = [Method::STORE, Method::DEFLATE, Method::DEFLATE64, Method::ZSTD];

/// A member's range starts at its local header. Its detail is its compressed size, its method and its CRC.
pub(crate) struct Zip {
    pub object: Object,
    pub table: Table,
}

impl Container for Zip {
    fn samples(&self) -> u64 {
        self.table.samples()
    }

    fn locate(&self, sample: u64, record: &mut Record) {
        self.table.read(sample, record);
    }

    fn object(&self) -> Option<&Object> {
        Some(&self.object)
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        stored: &'a [u8],
        scratch: &'a mut Vec<u8>,
        limit: u64,
    ) -> Result<Content<'a>, DecodeError> {
        Ok(Content::Bytes(extract(member, stored, scratch, limit)?))
    }

    fn checksum(&self, member: &Member) -> Option<u64> {
        Some(member.detail[2])
    }
}

/// The content of `member`, given the `stored` bytes of its range. Up to `limit` bytes are decompressed into `scratch`.
pub(super) fn extract<'a>(
    member: &Member,
    stored: &'a [u8],
    scratch: &'a mut Vec<u8>,
    limit: u64,
) -> Result<&'a [u8], String> {
    let (size, [compressed_size, method, crc, _]) = (member.size, member.detail);
    let data =
        after_header(stored).and_then(|rest| rest.get(..compressed_size as usize)).ok_or_else(|| {
            format!(
                "its header in the zip, at offset {}, is damaged",
                member.range().unwrap_or_default().start
            )
        })?;
    let decoder: Option<Box<dyn Read>> = match Method::new(method as u16) {
        Method::STORE => None,
        _ if size > limit => {
            return Err(format!("its {size} bytes are {}", Limit::INFLATED_BYTES.exceeded(limit)));
        }
        Method::DEFLATE => Some(Box::new(flate2::bufread::DeflateDecoder::new(data))),
        Method::DEFLATE64 => Some(Box::new(deflate64::Deflate64Decoder::with_buffer(data))),
        _ => Some(Box::new(zstd::Decoder::with_buffer(data).map_err(|error| error.to_string())?)),
    };
    let content = match decoder {
        None => data,
        Some(decoder) => {
            inflate(decoder.take(size + 1), u64::MAX, scratch).map_err(|error| match error.kind() {
                io::ErrorKind::OutOfMemory => format!("out of memory for its {size} bytes"),
                _ => format!("it is damaged in the zip ({error})"),
            })?;
            scratch
        }
    };
    if content.len() as u64 != size || u64::from(crc32fast::hash(content)) != crc {
        return Err("it is damaged: its size or CRC is not what the zip lists".into());
    }
    Ok(content)
}

/// Skips a local header, whose last four bytes give the lengths of the name and the extra fields that follow it.
fn after_header(stored: &[u8]) -> Option<&[u8]> {
    let (header, rest) = stored.split_first_chunk::<LOCAL_HEADER>()?;
    let length_at = |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
    rest.get(length_at(26) + length_at(28)..).filter(|_| header.starts_with(b"PK\x03\x04"))
}
