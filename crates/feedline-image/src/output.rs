//! The last pass: flip, normalise and transpose, straight into the batch.

use crate::Layout;
use crate::geometry::{Canvas, Rect};
use crate::simd::accelerated;

pub(crate) struct Writer<'a> {
    pub canvas: &'a Canvas,
    pub rect: Rect,
    pub flip: bool,
    pub channels: usize,
    pub layout: Layout,
}

impl Writer<'_> {
    /// `converter(channel)` gives the function from a level to that channel's output.
    pub fn write<T, F: Fn(u8) -> T>(&self, out: &mut [T], converter: impl Fn(usize) -> F) {
        let (width, area) = (self.rect.size.width, self.rect.size.area());
        assert_eq!(out.len(), area * self.channels, "the output has the picture's shape");
        accelerated(
            #[inline(always)]
            || {
                for y in 0..self.rect.size.height {
                    for channel in 0..self.channels {
                        let convert = converter(channel);
                        match self.layout {
                            Layout::Chw => {
                                self.row(
                                    y,
                                    channel,
                                    out[channel * area + y * width..][..width].iter_mut(),
                                    convert,
                                );
                            }
                            Layout::Hwc => {
                                let pixels = out[y * width * self.channels..].chunks_exact_mut(self.channels);
                                self.row(y, channel, pixels.map(|pixel| &mut pixel[channel]), convert);
                            }
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn row<'o, T: 'o>(
        &self,
        y: usize,
        channel: usize,
        out: impl Iterator<Item = &'o mut T>,
        convert: impl Fn(u8) -> T,
    ) {
        let row = self.canvas.row(self.rect, y);
        if self.canvas.depth == 1 {
            self.fill(out, row, |&level| convert(level));
        } else {
            // Shifting whole pixels vectorises well; picking every fourth byte does not.
            self.fill(out, row.as_chunks::<4>().0, |&pixel| {
                convert((u32::from_le_bytes(pixel) >> (8 * channel)) as u8)
            });
        }
    }

    #[inline(always)]
    fn fill<'o, P, T: 'o>(
        &self,
        out: impl Iterator<Item = &'o mut T>,
        pixels: &[P],
        convert: impl Fn(&P) -> T,
    ) {
        if self.flip {
            for (value, pixel) in out.zip(pixels.iter().rev()) {
                *value = convert(pixel);
            }
        } else {
            for (value, pixel) in out.zip(pixels) {
                *value = convert(pixel);
            }
        }
    }
}
