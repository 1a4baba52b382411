//! Reads a TIFF's header, and the TIFFs that the `image` crate cannot: those with a palette, or with one channel of wide numbers.

use std::borrow::Cow;
use std::io::Cursor;

use tiff::decoder::{Decoder, DecodingResult};
use tiff::tags::Tag;

use crate::error::ImageError;
use crate::geometry::Size;

fn damaged(detail: impl ToString) -> ImageError {
    ImageError::damaged("TIFF", detail)
}

/// The stored size, and the code of the orientation. It fails for the kinds that the library would misread.
pub(super) fn read_tiff_header(bytes: &[u8]) -> Result<(Size, u8), ImageError> {
    let mut decoder = Decoder::new(Cursor::new(bytes)).map_err(damaged)?;
    let (width, height) = decoder.dimensions().map_err(damaged)?;
    let mut first = |tag| decoder.find_tag_unsigned_vec::<u32>(tag).ok().flatten()?.first().copied();
    let misread = [
        (first(Tag::FillOrder) == Some(2), "its bits are in reverse order"),
        (first(Tag::ExtraSamples) == Some(1), "its alpha is premultiplied"),
        (
            first(Tag::PlanarConfiguration) == Some(2) && first(Tag::TileWidth).is_some(),
            "its planes are tiled",
        ),
        (has_tiff_palette(bytes) && first(Tag::SamplesPerPixel) > Some(1), "it has a palette and alpha"),
    ];
    if let Some((_, kind)) = misread.into_iter().find(|(is_so, _)| *is_so) {
        return Err(ImageError::unsupported("TIFF", kind));
    }
    let orientation = first(Tag::Orientation).filter(|code| (1..=8).contains(code)).unwrap_or(1);
    Ok((Size::from([height, width]), orientation as u8))
}

pub(crate) fn has_tiff_palette(bytes: &[u8]) -> bool {
    palette_flag_offset(bytes).is_some()
}

/// The offset of the byte that sets the photometric interpretation to "palette", if the file has one.
fn palette_flag_offset(bytes: &[u8]) -> Option<usize> {
    let is_big_endian = bytes.starts_with(b"MM");
    let number = |at: usize, len: usize| {
        let digits = bytes.get(at..)?.get(..len)?.iter();
        let append = |sum: usize, &digit: &u8| sum << 8 | usize::from(digit);
        Some(if is_big_endian { digits.fold(0, append) } else { digits.rfold(0, append) })
    };
    let directory = number(4, 4)?;
    let mut entries = (0..number(directory, 2)?).map(|entry| directory + 2 + 12 * entry);
    let value =
        entries.find(|&entry| number(entry, 2) == Some(Tag::PhotometricInterpretation.to_u16().into()))? + 8;
    (number(value, 2)? == 3).then_some(value + usize::from(is_big_endian))
}

/// Looks `indices` up in the file's palette, and writes the colours to `out` as RGB.
pub(super) fn apply_tiff_palette(bytes: &[u8], indices: &[f64], out: &mut [u8]) -> Result<(), ImageError> {
    let palette =
        Decoder::new(Cursor::new(bytes)).and_then(|mut decoder| decoder.get_tag_u16_vec(Tag::ColorMap));
    let palette = palette.map_err(damaged)?;
    // The palette holds all the reds, then the greens, then the blues, in 16 bits each.
    for (at, value) in out.iter_mut().enumerate() {
        let entry = palette.get((at % 3 * (palette.len() / 3)).saturating_add(indices[at / 3] as usize));
        *value = entry.map_or(0, |wide| (wide >> 8) as u8);
    }
    Ok(())
}

/// Appends the numbers of a one-channel TIFF to `out`.
pub(super) fn read_tiff_values(bytes: &[u8], out: &mut Vec<f64>) -> Result<(), ImageError> {
    // The library refuses a palette file, but returns its indices once the file is marked as grey.
    let mut bytes = Cow::from(bytes);
    if let Some(offset) = palette_flag_offset(&bytes) {
        bytes.to_mut()[offset] = 1;
    }
    let mut decoder = Decoder::new(Cursor::new(&bytes[..])).map_err(damaged)?;
    match decoder.colortype().map_err(damaged)? {
        tiff::ColorType::Gray(8..) => {}
        tiff::ColorType::Gray(_) | tiff::ColorType::Palette(_) => {
            return Err(damaged("its values have fewer than 8 bits"));
        }
        _ => return Err(ImageError::NotOneChannel),
    }
    fn widen<T: Into<f64>>(values: Vec<T>, out: &mut Vec<f64>) {
        out.extend(values.into_iter().map(Into::into));
    }
    match decoder.read_image().map_err(damaged)? {
        DecodingResult::U8(values) => widen(values, out),
        DecodingResult::U16(values) => widen(values, out),
        DecodingResult::U32(values) => widen(values, out),
        DecodingResult::I8(values) => widen(values, out),
        DecodingResult::I16(values) => widen(values, out),
        DecodingResult::I32(values) => widen(values, out),
        DecodingResult::F16(values) => widen(values, out),
        DecodingResult::F32(values) => widen(values, out),
        DecodingResult::F64(values) => widen(values, out),
        DecodingResult::U64(values) => out.extend(values.into_iter().map(|value| value as f64)),
        DecodingResult::I64(values) => out.extend(values.into_iter().map(|value| value as f64)),
    }
    Ok(())
}
