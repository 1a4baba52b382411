//! Decodes CMYK, oddly subsampled, incomplete progressive and other rarer JPEGs with zune-jpeg.

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::header::{END_OF_IMAGE, Header, Segments, cut_short, damaged};
use crate::buffer::{PixelBuffer, check_allocation};
use crate::error::ImageError;
use crate::tolerance::Tolerance;

/// Decodes the whole picture into `pixels`, and returns its number of channels: 1 or 3.
pub(crate) fn decode_with_zune(
    header: &Header,
    tolerance: Tolerance,
    pixels: &mut PixelBuffer,
) -> Result<usize, ImageError> {
    // A progressive file that is truncated between scans would otherwise pass as a blurred picture.
    let mut segments = Segments { bytes: header.bytes, at: header.scan };
    while segments.next()?.0 != END_OF_IMAGE {}

    if !header.is_huffman_coded {
        return Err(ImageError::unsupported("JPEG", "it is arithmetic-coded, lossless or hierarchical"));
    } else if header.progressive && header.has_usual_sampling() && tolerance != Tolerance::Strict {
        // Pillow smooths the blocks whose details were never sent.
        return Err(ImageError::unsupported("JPEG", "some of its scans are missing or out of order"));
    }

    // Every block takes at least one bit. The library would fill gigabytes before it found the data missing.
    if header.size.area() / (64 * 8) > header.bytes.len() {
        return Err(ImageError::JpegTruncated(header.bytes.len()));
    }

    let (colour, channels) = if header.is_grey() { (ColorSpace::Luma, 1) } else { (ColorSpace::RGB, 3) };
    let options = DecoderOptions::default()
        .jpeg_set_out_colorspace(colour)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(header.bytes), options);
    decoder.decode_headers().map_err(damaged)?;
    // Stray bytes between headers do no harm, but a lenient decoder would hide damaged picture data.
    decoder.set_options(options.set_strict_mode(true));
    let len = header.size.area() * channels;
    if decoder.output_buffer_size() != Some(len) {
        return Err(damaged("its samples are not of 8 bits"));
    }
    let pixels = pixels.take(len)?;
    // The library keeps two bytes for each coefficient, of up to four components.
    check_allocation(8 * header.size.area())?;
    decoder.decode_into(pixels).map_err(|error| cut_short(error, tolerance))?;
    Ok(channels)
}
