//! Parses an IDX file: a type code, the axes, and then big-endian numbers.

use std::io::Read;
use std::sync::Arc;

use feedline_core::{DType, Error, ErrorKind, Limit, Result};
use feedline_store::Location;

use crate::content::Shape;
use crate::values::Values;

fn dtype(code: u8) -> Option<DType> {
    use DType::{Float32, Float64, Int8, Int16, Int32, UInt8};
    [(8, UInt8), (9, Int8), (11, Int16), (12, Int32), (13, Float32), (14, Float64)]
        .into_iter()
        .find_map(|(known, dtype)| (known == code).then_some(dtype))
}

pub(super) fn has_magic(start: &[u8]) -> bool {
    matches!(start, [0, 0, code, 1..=8, ..] if dtype(*code).is_some())
}

/// Reads the file at `location` from `stream`. Its numbers may take up to `limit` bytes.
pub(crate) fn parse(mut stream: impl Read, limit: u64, location: &Location) -> Result<Values> {
    let bad = |problem: String| ErrorKind::Data.at(location, format!("{problem}. Download it again"));
    let failed = |error: std::io::Error| {
        error.downcast::<Error>().unwrap_or_else(|error| match error.kind() {
            std::io::ErrorKind::OutOfMemory => {
                ErrorKind::Data.at(location, "out of memory, since it is held whole. Allow more memory")
            }
            _ => bad(format!("it is cut or damaged ({error})")),
        })
    };
    let mut word = || {
        let mut bytes = [0; 4];
        stream.read_exact(&mut bytes).map(|()| bytes).map_err(failed)
    };
    let magic = word()?;
    let dtype =
        dtype(magic[2]).filter(|_| has_magic(&magic)).ok_or_else(|| bad("it is not an IDX file".into()))?;
    let axes = (0..magic[3]).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<Result<Vec<_>>>()?;
    let len =
        Shape::new(&axes).map_err(bad)?.bytes(dtype).filter(|&len| len as u64 <= limit).ok_or_else(|| {
            let over = Limit::INFLATED_BYTES.exceeded(limit);
            ErrorKind::Data.at(location, format!("its header gives the shape {axes:?}, whose size is {over}"))
        })?;
    let mut bytes = Vec::new();
    stream.take(len as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() != len || len == 0 {
        let found = if bytes.len() > len { "more".into() } else { bytes.len().to_string() };
        return Err(bad(format!(
            "its header gives the shape {axes:?}, which takes {len} bytes, but it has {found}"
        )));
    }
    bytes.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    bytes.shrink_to_fit();
    Values::numbers(Arc::new(bytes), dtype, &axes)
}
