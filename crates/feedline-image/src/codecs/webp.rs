//! Decodes a region of a WebP file's first frame.

use libwebp_sys::VP8StatusCode;

use super::convert::copy_colours;
use super::libwebp::{Demuxer, decode_rgba};
use crate::buffer::PixelBuffer;
use crate::canvas::Canvas;
use crate::error::ImageError;
use crate::geometry::{Rect, Size};
use crate::mode::Mode;

fn damaged(detail: impl ToString) -> ImageError {
    ImageError::damaged("WebP", detail)
}

/// A WebP file whose chunks have been found.
pub(crate) struct WebP<'a> {
    pub size: Size,
    pub has_alpha: bool,
    pub exif: Option<&'a [u8]>,
    /// The part of the picture that the first frame covers. Only an animation's can be less than the whole.
    frame: Rect,
    data: &'a [u8],
}

impl<'a> WebP<'a> {
    pub fn open(file: &'a [u8]) -> Result<Self, ImageError> {
        let invalid = || {
            let length = file.get(4..).and_then(<[u8]>::first_chunk).map(|&bytes| u32::from_le_bytes(bytes));
            match length.is_none_or(|length| u64::from(length) + 8 > file.len() as u64) {
                true => damaged(format!("it ends early, at byte {}", file.len())),
                false => damaged("its chunks are not valid"),
            }
        };
        let chunks = Demuxer::new(file).ok_or_else(invalid)?;
        let (frame, data) = chunks.first_frame().ok_or_else(invalid)?;
        Ok(Self { size: chunks.size(), has_alpha: chunks.has_alpha(), exif: chunks.exif(), frame, data })
    }

    /// Decodes `region` into `out`, by way of `spare`.
    pub(super) fn decode(
        &self,
        region: Rect,
        mode: Mode,
        spare: &mut PixelBuffer,
        out: &mut Canvas,
    ) -> Result<(), ImageError> {
        if mode.keeps_values() {
            return Err(ImageError::NotOneChannel);
        }
        let (pixels, covered) = match self.frame == self.size.whole() {
            true => {
                let crop = self.with_margin(region);
                let pixels = spare.take(4 * crop.size.area())?;
                self.decode_frame(crop, pixels)?;
                (pixels, crop)
            }
            false => (self.compose(spare)?, self.size.whole()),
        };
        if mode == Mode::Rgba && !self.has_alpha {
            pixels.as_chunks_mut::<4>().0.iter_mut().for_each(|pixel| pixel[3] = 255);
        }
        let inner = Rect { x: region.x - covered.x, y: region.y - covered.y, size: region.size };
        copy_colours(pixels, covered.size.width, 4, 1, inner, mode, out);
        Ok(())
    }

    /// Grows `region` by a pixel on each side and down to the picture's end, and moves its corner to even coordinates.
    ///
    /// libwebp upsamples the chroma at a crop's edge as if the picture ended there, so those pixels are not used.
    /// It also stops at the crop's last row, and damage inside the region often shows only as data that ends early.
    fn with_margin(&self, region: Rect) -> Rect {
        let [x, y] = [region.x, region.y].map(|start| start.saturating_sub(1) & !1);
        let width = (region.x + region.size.width + 1).min(self.size.width) - x;
        let height = self.size.height - y;
        Rect { x, y, size: Size { width, height } }
    }

    /// The whole picture, with the frame in its place on transparent black.
    fn compose<'b>(&self, spare: &'b mut PixelBuffer) -> Result<&'b mut [u8], ImageError> {
        let (Rect { x, y, size }, len) = (self.frame, 4 * self.size.area());
        let (picture, frame) = spare.zeros(len + 4 * size.area())?.split_at_mut(len);
        self.decode_frame(size.whole(), frame)?;
        let rows = picture.chunks_exact_mut(4 * self.size.width).skip(y);
        for (row, pixels) in rows.zip(frame.chunks_exact(4 * size.width)) {
            row[4 * x..][..pixels.len()].copy_from_slice(pixels);
        }
        Ok(picture)
    }

    fn decode_frame(&self, crop: Rect, out: &mut [u8]) -> Result<(), ImageError> {
        match decode_rgba(self.data, crop, out) {
            VP8StatusCode::VP8_STATUS_OK => Ok(()),
            VP8StatusCode::VP8_STATUS_OUT_OF_MEMORY => Err(ImageError::NoMemory(4 * self.frame.size.area())),
            VP8StatusCode::VP8_STATUS_NOT_ENOUGH_DATA => Err(damaged("its picture data ends early")),
            _ => Err(damaged("its picture data is not valid")),
        }
    }
}
