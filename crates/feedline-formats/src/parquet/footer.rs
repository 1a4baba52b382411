//! Reads and parses the footer of a Parquet file.

use feedline_core::{ErrorKind, Limit, Result, memory, quietly};
use feedline_store::Object;
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};

use crate::context::Context;

pub(super) const MAGIC: &[u8] = b"PAR1";
/// Most footers lie within so many bytes of the end, and so take one request.
const TAIL: u64 = 64 << 10;
/// The memory that a parsed footer takes for each of its bytes.
const PARSED_FACTOR: usize = 16;

pub(super) fn read_footer(context: &Context, object: &Object) -> Result<Vec<u8>> {
    let bad = |problem: &str| Err(ErrorKind::Data.at(&object.location, problem));
    let mut tail = context.read_range(object, object.size.saturating_sub(TAIL)..object.size)?;
    let len = match tail.last_chunk() {
        Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u64::from(u32::from_le_bytes([a, b, c, d])),
        Some([.., b'P', b'A', b'R', b'E']) => {
            return bad("it is encrypted. Write it again without encryption");
        }
        _ if tail.starts_with(b"version https://git-lfs") => {
            return bad("it is only a pointer of Git LFS. Run `git lfs pull`");
        }
        _ => return bad("it does not end as a Parquet file does, so it is cut or is none. Copy it again"),
    };
    let limit = Limit::INFLATED_BYTES.get()?;
    if len > limit {
        return bad(&format!("the size of its footer is {}", Limit::INFLATED_BYTES.exceeded(limit)));
    }
    tail.truncate(tail.len() - 8);
    match tail.len().checked_sub(len as usize) {
        Some(start) => Ok(tail.split_off(start)),
        None => context.read_range(object, (object.size - 8).wrapping_sub(len)..object.size - 8),
    }
}

pub(super) fn parse_footer(object: &Object, footer: &[u8]) -> Result<ParquetMetaData> {
    let options = ParquetMetaDataOptions::new()
        .with_encoding_stats_as_mask(false)
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let parse = || {
        ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))
            .map_err(|error| error.to_string())
    };
    memory::check(PARSED_FACTOR * footer.len())
        .map_err(|problem| ErrorKind::Data.at(&object.location, problem))?;
    quietly(parse).unwrap_or_else(|| Err("it could not be parsed".into())).map_err(|problem| {
        ErrorKind::Data.at(&object.location, format!("its footer is damaged ({problem}). Copy it again"))
    })
}
