//! Encodes pixels as PNG or JPEG files.

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};

use crate::error::ImageError;

/// Encodes rows of pixels, each of one to four bytes, as a PNG.
pub fn encode_png(pixels: &[u8], width: usize, height: usize) -> Result<Vec<u8>, ImageError> {
    use ExtendedColorType::{L8, La8, Rgb8, Rgba8};
    png(pixels, width, height, [L8, La8, Rgb8, Rgba8][pixels.len() / (width * height) - 1])
}

pub(crate) fn png(
    bytes: &[u8],
    width: usize,
    height: usize,
    colour: ExtendedColorType,
) -> Result<Vec<u8>, ImageError> {
    let mut file = Vec::new();
    let written = PngEncoder::new(&mut file).write_image(bytes, width as u32, height as u32, colour);
    written.map(|()| file).map_err(|error| ImageError::damaged("PNG", error))
}

/// Encodes grey or RGB pixels as a JPEG, with an optional EXIF block.
pub(crate) fn jpeg(
    pixels: &[u8],
    width: usize,
    height: usize,
    quality: u8,
    exif: Option<&[u8]>,
) -> Result<Vec<u8>, ImageError> {
    use jpeg_encoder::{ChromaSubsamplingMethod, ColorType, Encoder, SamplingFactor};
    let (mut file, damaged) = (Vec::new(), |error| ImageError::damaged("JPEG", error));
    let mut encoder = Encoder::new(&mut file, quality);
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.set_chroma_subsampling_method(ChromaSubsamplingMethod::Average);
    exif.map_or(Ok(()), |exif| encoder.add_exif_metadata(exif)).map_err(damaged)?;
    let colour = if pixels.len() == width * height { ColorType::Luma } else { ColorType::Rgb };
    encoder.encode(pixels, width as u16, height as u16, colour).map_err(damaged)?;
    Ok(file)
}

/// Encodes palette indices as a PNG, with the palette and transparency of `like`.
pub(crate) fn indexed_png(
    indices: &[u8],
    width: usize,
    height: usize,
    like: &png::Info,
) -> Result<Vec<u8>, ImageError> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(like.palette.clone().unwrap_or_default());
    if let Some(alpha) = like.trns.clone() {
        encoder.set_trns(alpha);
    }
    let written = encoder.write_header().and_then(|mut writer| {
        writer.write_image_data(indices)?;
        writer.finish()
    });
    written.map(|()| file).map_err(|error| ImageError::damaged("PNG", error))
}
