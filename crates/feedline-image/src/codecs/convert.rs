//! Copies a region of decoded pixels onto a canvas, in the wanted mode.

use crate::canvas::{Canvas, luma};
use crate::error::ImageError;
use crate::geometry::{Rect, Size};
use crate::mode::Mode;

/// Copies `region` of a picture of `size` whose pixel `i` is `value(i)`. Fails if `mode` cannot hold a value.
pub(super) fn copy_values(
    value: impl Fn(usize) -> f64,
    size: Size,
    region: Rect,
    mode: Mode,
    out: &mut Canvas,
) -> Result<(), ImageError> {
    let depth = mode.depth(true);
    for (y, row) in
        (region.y..).zip(out.reshape(region.size, depth).chunks_exact_mut(region.size.width * depth))
    {
        for (at, pixel) in (y * size.width + region.x..).zip(row.chunks_exact_mut(depth)) {
            match value(at) {
                value if !mode.holds(value) => return Err(ImageError::DoesNotFit(value)),
                value if depth == 1 => pixel[0] = value as u8,
                value => pixel.copy_from_slice(&(value as f32).to_ne_bytes()),
            }
        }
    }
    Ok(())
}

/// Copies `region` of grey, grey-alpha, RGB or RGBA pixels. A 16-bit sample keeps its high byte.
pub(super) fn copy_colours(
    pixels: &[u8],
    width: usize,
    channels: usize,
    sample_bytes: usize,
    region: Rect,
    mode: Mode,
    out: &mut Canvas,
) {
    let high = if cfg!(target_endian = "little") { sample_bytes - 1 } else { 0 };
    let step = channels * sample_bytes;
    let rgba = |pixel: &[u8]| {
        let at = |channel: usize| pixel[channel * sample_bytes + high];
        match channels {
            1 => [at(0), at(0), at(0), 255],
            2 => [at(0), at(0), at(0), at(1)],
            3 => [at(0), at(1), at(2), 255],
            _ => [at(0), at(1), at(2), at(3)],
        }
    };
    let depth = mode.depth(channels <= 2);
    for (y, row) in
        (region.y..).zip(out.reshape(region.size, depth).chunks_exact_mut(region.size.width * depth))
    {
        let source = pixels[(y * width + region.x) * step..].chunks_exact(step);
        if (channels, step) == (depth, depth) {
            row.copy_from_slice(&pixels[(y * width + region.x) * step..][..row.len()]);
        } else if (channels, step, depth) == (3, 3, 4) {
            let source = pixels[(y * width + region.x) * 3..].as_chunks().0;
            row.as_chunks_mut().0.iter_mut().zip(source).for_each(|(out, &[r, g, b])| *out = [r, g, b, 255]);
        } else if depth == 1 {
            row.iter_mut().zip(source).for_each(|(grey, pixel)| *grey = luma(rgba(pixel)));
        } else {
            row.as_chunks_mut().0.iter_mut().zip(source).for_each(|(out, pixel)| *out = rgba(pixel));
        }
    }
}
