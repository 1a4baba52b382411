//! Reads the `pil` encoding: a picture's width, height and mode, and then Pillow's `tobytes()`.

use feedline_core::{DType, memory};

use crate::rowwise::Cell;

/// Takes a little-endian u32 from the front of `rest`.
pub(super) fn take_u32(rest: &mut &[u8]) -> Option<usize> {
    let (bytes, after) = rest.split_first_chunk()?;
    *rest = after;
    Some(u32::from_le_bytes(*bytes) as usize)
}

/// An array says nothing of a mode, so pixels that it would misrepresent are converted as Pillow converts them.
pub(super) fn pixels(mut rest: &[u8]) -> Result<Cell<'_>, String> {
    let mut head = || {
        let (width, height, mode_len) = (take_u32(&mut rest)?, take_u32(&mut rest)?, take_u32(&mut rest)?);
        Some((width, height, rest.split_off(..mode_len)?))
    };
    let (width, height, mode) = head().ok_or("its picture ends early")?;
    let plane = |dtype| Cell::array(rest, dtype, &[height, width]);
    let colour = |channels| Cell::array(rest, DType::UInt8, &[height, width, channels]);
    let converted = |levels: Vec<u8>, axes: &[usize]| Cell::array(levels, DType::UInt8, axes);
    match mode {
        // The encoding keeps no palette.
        b"L" | b"P" => plane(DType::UInt8),
        b"I;16" | b"I;16L" => plane(DType::UInt16),
        b"I" => plane(DType::Int32),
        b"F" => plane(DType::Float32),
        b"RGB" => colour(3),
        b"RGBA" => colour(4),
        b"1" if width > 0 && rest.len() == width.div_ceil(8) * height => {
            memory::check(16 * rest.len())?;
            let level = |row: &[u8], x: usize| (row[x / 8] >> (7 - x % 8) & 1) * 255;
            let levels =
                rest.chunks(width.div_ceil(8)).flat_map(|row| (0..width).map(move |x| level(row, x)));
            converted(levels.collect(), &[height, width])
        }
        b"LA" => {
            memory::check(2 * rest.len())?;
            let levels = rest.as_chunks().0.iter().flat_map(|&[grey, alpha]| [grey, grey, grey, alpha]);
            converted(levels.collect(), &[height, width, 4])
        }
        b"CMYK" => {
            memory::check(rest.len())?;
            let level = |ink: u8, black: u8| ((u32::from(!ink) * u32::from(!black) + 127) / 255) as u8;
            let levels =
                rest.as_chunks().0.iter().flat_map(|&[c, m, y, k]| [c, m, y].map(|ink| level(ink, k)));
            converted(levels.collect(), &[height, width, 3])
        }
        b"1" => Err(format!("its {} bytes are no picture of {width} by {height} bits", rest.len())),
        _ => Err(format!(
            "its picture has the mode {:?}, and must be converted to RGB",
            String::from_utf8_lossy(&mode[..mode.len().min(8)])
        )),
    }
}
