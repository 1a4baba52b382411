//! Upsamples chroma and converts YCbCr to RGB, with libjpeg's rounding.

#[cfg(target_arch = "x86_64")]
use super::avx2;
use crate::buffer::grown;
use crate::canvas::{Canvas, luma};
use crate::geometry::{Rect, Size};
use crate::mode::Mode;
use crate::simd::accelerated;
#[cfg(target_arch = "x86_64")]
use crate::simd::{Level, level};

/// The decoded part of one component.
pub(crate) struct Plane<'a> {
    pub samples: &'a [u8],
    pub stride: usize,
    pub left: usize,
    pub top: usize,
}

impl Plane<'_> {
    #[inline(always)]
    fn row(&self, y: usize, x: usize, len: usize) -> &[u8] {
        &self.samples[(y - self.top) * self.stride + x - self.left..][..len]
    }
}

#[derive(Default)]
pub(crate) struct ColourConverter {
    chroma: [Upsampler; 2],
}

impl ColourConverter {
    /// Converts `region` of `planes` into `out`. `sampling` is how many pixels, across and down, share a
    /// chroma sample.
    pub fn convert(
        &mut self,
        planes: &[Plane],
        sampling: [usize; 2],
        image: Size,
        region: Rect,
        mode: Mode,
        out: &mut Canvas,
    ) {
        let width = region.size.width;
        let depth = mode.depth(planes.len() == 1);
        let rows = (region.y..).zip(out.reshape(region.size, depth).chunks_exact_mut(width * depth));
        let [blue, red] = &mut self.chroma;
        accelerated(
            #[inline(always)]
            || {
                for (y, row) in rows {
                    let greys = planes[0].row(y, region.x, width);
                    let [_, cb, cr] = planes else {
                        match depth {
                            1 => row.copy_from_slice(greys),
                            _ => row
                                .as_chunks_mut()
                                .0
                                .iter_mut()
                                .zip(greys)
                                .for_each(|(out, &y)| *out = [y, y, y, 255]),
                        }
                        continue;
                    };
                    let cb = blue.row(cb, sampling, image, y, region.x, width);
                    let cr = red.row(cr, sampling, image, y, region.x, width);
                    if depth == 1 {
                        for (((out, &y), &cb), &cr) in row.iter_mut().zip(greys).zip(cb).zip(cr) {
                            *out = luma(rgba(y, cb, cr));
                        }
                    } else {
                        convert_row(greys, cb, cr, row.as_chunks_mut().0);
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn convert_row(y: &[u8], cb: &[u8], cr: &[u8], out: &mut [[u8; 4]]) {
    #[cfg(target_arch = "x86_64")]
    if level() >= Level::Avx2 && out.len() >= avx2::RUN {
        // SAFETY: the processor supports the features of its level.
        return unsafe { avx2::convert_row(y, cb, cr, out) };
    }
    for (((out, &y), &cb), &cr) in out.iter_mut().zip(y).zip(cb).zip(cr) {
        *out = rgba(y, cb, cr);
    }
}

#[inline(always)]
fn rgba(y: u8, cb: u8, cr: u8) -> [u8; 4] {
    let (y, cb, cr) = (i32::from(y), i32::from(cb) - 128, i32::from(cr) - 128);
    // The whole part of each factor is added separately, so that the multiplier fits in 16 bits.
    let channel = |whole: i32, fraction: i32| (y + whole + ((fraction + 0x8000) >> 16)).clamp(0, 255) as u32;
    let (r, g, b) =
        (channel(cr, 26345 * cr), channel(-cr, 18734 * cr - 22554 * cb), channel(2 * cb, -14942 * cb));
    (r | g << 8 | b << 16 | 0xff << 24).to_le_bytes()
}

/// A triangle filter: three parts of the nearest sample and one of the next, in each halved direction.
#[derive(Default)]
struct Upsampler {
    sums: Vec<u16>,
    row: Vec<u8>,
}

impl Upsampler {
    #[inline(always)]
    fn row<'a>(
        &'a mut self,
        plane: &'a Plane,
        sampling: [usize; 2],
        image: Size,
        y: usize,
        x: usize,
        len: usize,
    ) -> &'a [u8] {
        let [h, v] = sampling;
        if sampling == [1, 1] {
            return plane.row(y, x, len);
        }
        let (width, height) = (image.width.div_ceil(h), image.height.div_ceil(v));
        let near = y / v;
        let far = match (v, y % 2) {
            (1, _) => near,
            (_, 0) => near.saturating_sub(1),
            _ => (near + 1).min(height - 1),
        };
        if h == 1 {
            let (row, bias) = (grown(&mut self.row, len), 1 + (y % 2) as u16);
            for ((out, &near), &far) in
                row.iter_mut().zip(plane.row(near, x, len)).zip(plane.row(far, x, len))
            {
                *out = ((3 * u16::from(near) + u16::from(far) + bias) >> 2) as u8;
            }
            return row;
        }
        if width <= 2 {
            // libjpeg only repeats the samples of a picture this narrow.
            let row = grown(&mut self.row, len);
            (x..).zip(row.iter_mut()).for_each(|(x, out)| *out = plane.row(near, x / 2, 1)[0]);
            return row;
        }

        // Vertical sums for the samples in `wanted` and one more on each side, repeated at the edges.
        let wanted = x / 2..(x + len).div_ceil(2);
        let available = x.saturating_sub(1) / 2..((x + len) / 2 + 1).min(width);
        let sums = grown(&mut self.sums, wanted.len() + 2);
        let lead = available.start + 1 - wanted.start;
        let (near, far) = (
            plane.row(near, available.start, available.len()),
            plane.row(far, available.start, available.len()),
        );
        for ((sum, &near), &far) in sums[lead..].iter_mut().zip(near).zip(far) {
            *sum = 3 * u16::from(near) + u16::from(far);
        }
        sums[0] = sums[lead];
        sums[wanted.len() + 1] = sums[lead + available.len() - 1];

        let (left_bias, right_bias) = if v == 1 { (4, 8) } else { (8, 7) };
        let row = grown(&mut self.row, 2 * wanted.len());
        for (((out, &left), &middle), &right) in
            row.as_chunks_mut().0.iter_mut().zip(&*sums).zip(&sums[1..]).zip(&sums[2..])
        {
            let (even, odd) = ((3 * middle + left + left_bias) >> 4, (3 * middle + right + right_bias) >> 4);
            *out = (even | odd << 8).to_le_bytes();
        }
        &row[x % 2..][..len]
    }
}

#[cfg(test)]
mod tests {
    use crate::simd::testing::same_at_every_level;

    #[test]
    fn every_instruction_set_gives_the_same_colours() {
        // The length is no multiple of a vector's.
        let reds: Vec<u8> = (0..=255).chain(0..5).collect();
        for [y, cb] in (0..=u16::MAX).map(u16::to_le_bytes) {
            same_at_every_level(|| {
                let mut out = [[0; 4]; 261];
                super::convert_row(&[y; 261], &[cb; 261], &reds, &mut out);
                out
            });
        }
    }
}
