//! Unpacks a compressed file to a local file, since it cannot be read by position as it is.

use std::io::{Read, Write};

use feedline_core::{Error, ErrorKind, Limit, Result};
use feedline_store::StagedFile;

use super::buffered::BufferedReader;
use super::compression::Compression;

pub(crate) fn unpack(
    compression: Compression,
    reader: &mut BufferedReader,
    staged: &StagedFile,
) -> Result<()> {
    let (location, limit) = (&reader.object.location, Limit::UNPACKED_BYTES.get()?);
    let bad = |problem: String| ErrorKind::Data.at(location, problem);
    let mut stream = compression.decoder(reader.stream()).map_err(|error| Error::io(location, &error))?;
    let (mut buffer, mut written) = (vec![0; 1 << 20], 0);
    loop {
        let len = stream.read(&mut buffer).map_err(|error| {
            error.downcast::<Error>().unwrap_or_else(|error| {
                bad(format!(
                    "it is cut or damaged after {written} unpacked bytes ({error}). Copy it again, or leave it out"
                ))
            })
        })?;
        written += len as u64;
        if written > limit {
            return Err(bad(format!("its unpacked size is {}", Limit::UNPACKED_BYTES.exceeded(limit))));
        }
        if len == 0 {
            return Ok(());
        }
        staged.file().write_all(&buffer[..len]).map_err(|error| Error::io(staged.target(), &error))?;
    }
}
