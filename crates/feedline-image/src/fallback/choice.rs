//! Decides which failures get a second try.

use image::ColorType;

use super::pillow::{self, Decoded, Reply};
use super::png_end::with_end;
use crate::codecs::{Encoded, Input, Settings};
use crate::error::ImageError;
use crate::geometry::Size;
use crate::tolerance::Tolerance;

/// Calls `decode` on `input` and, if that fails in a way that Pillow may not, on a replacement for it.
#[inline]
pub(crate) fn with_fallback(
    input: Input,
    settings: Settings,
    mut decode: impl FnMut(Input, Settings) -> Result<(), ImageError>,
) -> Result<(), ImageError> {
    match (decode(input, settings), input) {
        (Err(error), Input::File(file)) => try_again(file, error, settings, &mut decode),
        (outcome, _) => outcome,
    }
}

#[cold]
fn try_again(
    file: &[u8],
    error: ImageError,
    settings: Settings,
    decode: &mut dyn FnMut(Input, Settings) -> Result<(), ImageError>,
) -> Result<(), ImageError> {
    if matches!(error, ImageError::Damaged { format: "PNG", .. })
        && with_end(file).is_some_and(|mended| decode(Input::File(&mended), settings).is_ok())
    {
        return Ok(());
    }
    match hand_over(file, error, settings, true) {
        Ok(decoded) => decode(decoded.input(), settings),
        // Our libraries do read a JPEG that lacks some scans, though not to Pillow's very pixels.
        Err(error @ ImageError::NeedsPillow { .. }) => {
            decode(Input::File(file), Settings { tolerance: Tolerance::Strict, ..settings })
                .map_err(|_| error)
        }
        Err(error) => Err(error),
    }
}

/// Asks Pillow for `file`, unless `error` shows damage that Pillow would hide: it checks no checksum in a PNG, and
/// makes pixels of any data in a JPEG.
fn hand_over(
    file: &[u8],
    error: ImageError,
    settings: Settings,
    wants_pixels: bool,
) -> Result<Decoded, ImageError> {
    let takes_truncated = settings.tolerance == Tolerance::Truncated;
    let format = match error {
        ImageError::Unsupported { format, .. }
        | ImageError::Damaged { format: format @ ("TIFF" | "GIF" | "BMP" | "PPM"), .. } => format,
        ImageError::Damaged { format, .. } if takes_truncated => format,
        ImageError::JpegTruncated(_) if takes_truncated => "JPEG",
        _ => return Err(error),
    };
    match pillow::ask(file, format, settings, wants_pixels) {
        Reply::Picture(decoded) => Ok(decoded),
        Reply::Refused(problem) => {
            Err(ImageError::RefusedByPillow(error.into(), problem.escape_debug().to_string()))
        }
        Reply::TooLarge(Size { width, height }) => {
            Err(ImageError::TooLarge { width, height, limit: settings.max_pixels })
        }
        Reply::Missing => {
            let package = match format {
                "AVIF" => "'pillow>=11.3'",
                "HEIC" => "pillow-heif",
                "JPEG XL" => "pillow-jxl-plugin",
                _ => "pillow",
            };
            Err(ImageError::NeedsPillow { error: error.into(), package })
        }
    }
}

/// The size of the picture in `file`, from its header. For a file that is left to Pillow, also its kind of pixel.
pub(crate) fn describe(file: &[u8]) -> Result<(Size, Option<ColorType>), ImageError> {
    let settings = Settings { max_pixels: u64::MAX, ..Settings::default() };
    match Encoded::open(Input::File(file), settings) {
        Ok(encoded) => Ok((encoded.size(), None)),
        Err(error) => {
            hand_over(file, error, settings, false).map(|header| (header.size, Some(header.colour)))
        }
    }
}

/// The width and the height, read from the header alone.
pub fn size_of(file: &[u8]) -> Result<(usize, usize), ImageError> {
    describe(file).map(|(size, _)| (size.width, size.height))
}
