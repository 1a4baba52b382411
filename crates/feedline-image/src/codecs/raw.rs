//! Reads the stored numbers of one-channel pictures, such as palette indices and depths, without converting them.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;
use image::{ColorType, ImageDecoder, ImageFormat};

use super::gif::FirstFrame;
use super::signature::format_of;
use super::tiff::read_tiff_values;
use crate::buffer::check_allocation;
use crate::error::ImageError;
use crate::geometry::Size;

/// Reads the picture's numbers into `out`, row by row. Returns `false` for a format that needs no special reader.
pub(super) fn read_values(bytes: &[u8], size: Size, out: &mut Vec<f64>) -> Result<bool, ImageError> {
    out.clear();
    out.try_reserve_exact(size.area()).map_err(|_| ImageError::NoMemory(8 * size.area()))?;
    // The libraries keep their own copy of the numbers.
    check_allocation(8 * size.area())?;
    match format_of(bytes) {
        Some(ImageFormat::Png) => png(bytes, out)?,
        Some(ImageFormat::Gif) => {
            out.extend(FirstFrame::read(bytes, size)?.indices.into_iter().map(f64::from))
        }
        Some(ImageFormat::Bmp) => bmp(bytes, out)?,
        Some(ImageFormat::Tiff) => read_tiff_values(bytes, out)?,
        _ => return Ok(false),
    }
    if out.len() == size.area() { Ok(true) } else { Err(ImageError::NotOneChannel) }
}

fn png(bytes: &[u8], out: &mut Vec<f64>) -> Result<(), ImageError> {
    let damaged = |error| ImageError::damaged("PNG", error);
    // The picture's size has been checked against the limit already.
    let decoder = png::Decoder::new_with_limits(Cursor::new(bytes), png::Limits { bytes: 1 << 30 });
    let mut reader = decoder.read_info().map_err(damaged)?;
    if reader.info().color_type.samples() != 1 {
        return Err(ImageError::NotOneChannel);
    }
    let mut packed = vec![0; reader.output_buffer_size().unwrap_or(0)];
    let frame = reader.next_frame(&mut packed).map_err(damaged)?;
    let bits = frame.bit_depth as usize;
    for row in packed[..frame.buffer_size()].chunks_exact(frame.line_size) {
        out.extend((0..frame.width as usize).map(|x| match bits {
            16 => f64::from(u16::from_be_bytes([row[2 * x], row[2 * x + 1]])),
            _ => f64::from((row[x * bits / 8] << (x * bits % 8)) >> (8 - bits)),
        }));
    }
    Ok(())
}

fn bmp(bytes: &[u8], out: &mut Vec<f64>) -> Result<(), ImageError> {
    let damaged = |error| ImageError::damaged("BMP", error);
    let mut decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(damaged)?;
    if decoder.get_palette().is_none() {
        return Err(ImageError::NotOneChannel);
    }
    // Only an uncompressed 8-bit file with a modern header will do: the library leaves smaller indices packed.
    if bytes.get(14) == Some(&12) || bytes.get(28..31) != Some(&[8, 0, 0]) {
        return Err(ImageError::damaged("BMP", "its indices are packed or compressed"));
    }
    decoder.set_indexed_color(true);
    debug_assert_eq!(decoder.color_type(), ColorType::L8);
    let mut indices = vec![0; decoder.total_bytes() as usize];
    decoder.read_image(&mut indices).map_err(damaged)?;
    out.extend(indices.into_iter().map(f64::from));
    Ok(())
}
