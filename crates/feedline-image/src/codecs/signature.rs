//! Tells an image's format from its first bytes.

use image::ImageFormat;

use crate::error::ImageError;

/// The format of `file`, if it is one that we decode, and its name in messages.
pub(crate) fn recognise(file: &[u8]) -> Result<(&'static str, ImageFormat), ImageError> {
    let for_pillow = |format| Err(ImageError::unsupported(format, "feedline has no decoder for it"));
    match (image::guess_format(file), file, file.get(4..12).unwrap_or_default()) {
        (Ok(format @ ImageFormat::Jpeg), ..) => Ok(("JPEG", format)),
        (Ok(format @ ImageFormat::WebP), ..) => Ok(("WebP", format)),
        (Ok(format @ ImageFormat::Png), ..) => Ok(("PNG", format)),
        (Ok(format @ ImageFormat::Gif), ..) => Ok(("GIF", format)),
        (Ok(format @ ImageFormat::Bmp), ..) => Ok(("BMP", format)),
        (Ok(format @ ImageFormat::Pnm), ..) => Ok(("PPM", format)),
        // The last two are BigTIFF.
        (Ok(ImageFormat::Tiff), ..) | (_, [b'I', b'I', 43, 0, ..] | [b'M', b'M', 0, 43, ..], _) => {
            Ok(("TIFF", ImageFormat::Tiff))
        }
        (.., b"ftypavif" | b"ftypavis") => for_pillow("AVIF"),
        (.., b"ftypheic" | b"ftypheix" | b"ftyphevc" | b"ftypmif1" | b"ftypmsf1") => for_pillow("HEIC"),
        (_, [0xff, 0x0a, ..], _) | (.., b"JXL \r\n\x87\n") => for_pillow("JPEG XL"),
        (_, [0xff, 0x4f, 0xff, 0x51, ..], _) | (.., b"jP  \r\n\x87\n") => for_pillow("JPEG 2000"),
        (_, [], _) => Err(ImageError::Empty),
        _ => Err(ImageError::Unknown(file[..file.len().min(16)].escape_ascii().to_string())),
    }
}

pub(crate) fn format_of(file: &[u8]) -> Option<ImageFormat> {
    recognise(file).ok().map(|(_, format)| format)
}

/// Whether `bytes` start with the signature of an image. That of PPM does not count, since text may start like it.
pub fn is_image(bytes: &[u8]) -> bool {
    !matches!(recognise(bytes), Ok((_, ImageFormat::Pnm)) | Err(ImageError::Empty | ImageError::Unknown(_)))
}
