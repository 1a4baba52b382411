//! Draws a mask for each object, and moves it as its picture was moved.

use feedline_core::{Array, DType, DecodeError, memory, option};
use feedline_formats::content::objects::Object;
use feedline_image::{ImageError, Input, Mode, Moves, Pipeline, Run, accelerated};

use crate::fields::image::{PictureDecoder, catch_panic};

/// Eight objects are moved at a time, as the bits of one class map.
const BITS: usize = 8;

/// The outlines are drawn on a picture of `size`, whose sides are `frame` in their units.
pub(super) fn draw_masks(
    objects: &[&Object],
    (size @ [width, height], frame): ([usize; 2], [f64; 2]),
    moves: &Moves,
    decoder: &mut PictureDecoder,
    max_pixels: u64,
) -> Result<Array, DecodeError> {
    let [across, down] = moves.result();
    if (width as u64).saturating_mul(height as u64) > max_pixels {
        return Err(ImageError::TooLarge { width, height, limit: max_pixels }.to_string().into());
    }
    let shape = [objects.len(), down, across];
    memory::check(DType::UInt8.bytes_for(&shape))?;
    let (mut masks, mut pipeline) = (Array::sparse(DType::UInt8, &shape)?, Pipeline::default());
    pipeline.mode = Mode::P;
    let (scale, area) = ([0, 1].map(|axis| size[axis] as f64 / frame[axis]), across * down);
    let PictureDecoder { scratch, planes: [drawn, moved], .. } = decoder;
    for (group, out) in objects.chunks(BITS).zip(masks.bytes_mut().chunks_mut(BITS * area)) {
        let pixels = memory::first_bytes(drawn, width * height)?;
        pixels.fill(0);
        for (bit, object) in group.iter().enumerate() {
            let lacking =
                || format!("an object has no segmentation. Leave {} out, or mend it", option("masks"));
            object.outline.as_ref().ok_or_else(lacking)?.draw(size, scale, 1 << bit, pixels)?;
        }
        let (input, moved) =
            (Input::Pixels { pixels, width, height, planar: false }, memory::first_bytes(moved, area)?);
        let run = Run { max_pixels, replay: Some((moves, 0.0)), ..Run::default() };
        catch_panic(|| pipeline.run_with(input, run, scratch))?.write(moved);
        spread(moved, across, out);
    }
    Ok(masks)
}

/// Gives each bit of `map` a plane of `out`, which holds zeros. Rows without the object are never touched.
fn spread(map: &[u8], width: usize, out: &mut [u8]) {
    accelerated(
        #[inline(always)]
        || {
            for (y, row) in map.chunks_exact(width).enumerate() {
                let present = row.iter().fold(0, |bits, pixel| bits | pixel);
                for bit in (0..BITS).filter(|bit| present >> bit & 1 == 1) {
                    let mask = &mut out[bit * map.len() + y * width..][..width];
                    mask.iter_mut().zip(row).for_each(|(is_set, pixel)| *is_set = pixel >> bit & 1);
                }
            }
        },
    );
}
