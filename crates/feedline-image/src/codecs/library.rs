//! Opens a file with the `image` crate.

use std::io::Cursor;

use feedline_core::quietly;
use image::{ImageDecoder, ImageReader, Limits};

use super::signature::recognise;
use crate::error::ImageError;

/// Opens a format other than JPEG and WebP. Returns the format's name and the decoder.
pub(crate) fn open_with_library(
    file: &[u8],
    max_pixels: u64,
) -> Result<(&'static str, Box<dyn ImageDecoder + '_>), ImageError> {
    let (name, format) = recognise(file)?;
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    let mut limits = Limits::default();
    limits.max_alloc = limits.max_alloc.max(Some(max_pixels.saturating_mul(8)));
    reader.limits(limits);
    Ok((name, Box::new(reader.into_decoder().map_err(|error| ImageError::damaged(name, error))?)))
}

/// Runs `work`, which hands `file` to a library. A panic is reported as damage to the file.
///
/// Our own decoders stay outside, so that their bugs are seen as bugs.
pub(super) fn guarded<T>(file: &[u8], work: impl FnOnce() -> Result<T, ImageError>) -> Result<T, ImageError> {
    quietly(work)
        .unwrap_or_else(|| Err(ImageError::damaged(recognise(file)?.0, "its decoder could not read it")))
}
