//! Compressed shards, which cannot be read by position until they are unpacked.

use std::io::{Read, Write};

use feedline_core::{Error, ErrorKind, Limit, Result};
use feedline_store::Draft;

use crate::window::Window;

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// By the first bytes of a file.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // The second is a skippable frame, which `pzstd` starts with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn detect(reader: &mut Window) -> Result<Option<Self>> {
        let mut magic = [0; 4];
        reader.fill(0, &mut magic)?;
        Ok(Self::of(&magic))
    }

    pub fn decoder<'a>(self, packed: impl Read + 'a) -> std::io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::new(packed)?),
        })
    }

    pub fn unpack(self, reader: &mut Window, draft: &Draft) -> Result<()> {
        let (name, limit) = (&reader.object.location, Limit::UNPACKED_BYTES.get()?);
        let mut stream = self.decoder(reader.stream()).map_err(|error| Error::io(name, &error))?;
        let (mut buffer, mut written) = (vec![0; 1 << 20], 0);
        loop {
            let len = stream.read(&mut buffer).map_err(|error| match error.downcast::<Error>() {
                Ok(ours) => ours,
                Err(error) => ErrorKind::Data.at(
                    name,
                    format!("it is cut or damaged after {written} unpacked bytes ({error}). Copy it again, or leave it out"),
                ),
            })?;
            written += len as u64;
            if written > limit {
                return Err(ErrorKind::Data
                    .at(name, format!("its unpacked size is {}", Limit::UNPACKED_BYTES.exceeded(limit))));
            }
            if len == 0 {
                return Ok(());
            }
            draft.file().write_all(&buffer[..len]).map_err(|error| Error::io(draft.target(), &error))?;
        }
    }
}
