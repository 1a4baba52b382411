//! The output pass, which flips, normalises and transposes a picture straight into the batch.

use std::cell::RefCell;

use feedline_order::Rng;
use half::{bf16, f16};

use crate::geometry::Size;
#[cfg(target_arch = "x86_64")]
use crate::kernels::stream::Stream;
use crate::mode::{Layout, Sample};
use crate::pixel_format::Scale;
use crate::plan::{Geometry, Plan, Rows};
use crate::random;
use crate::simd::accelerated;

/// A transformed picture, ready to be written into a batch.
pub struct Picture<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) rows: RefCell<Rows<'a>>,
    pub(crate) size: Size,
    pub(crate) channels: usize,
    pub(crate) sample: Sample,
    pub(crate) layout: Layout,
}

impl Picture<'_> {
    /// The width and the height.
    pub fn size(&self) -> (usize, usize) {
        (self.size.width, self.size.height)
    }

    /// The picture's crops, for another picture to follow.
    pub fn geometry(&self) -> &Geometry {
        &self.plan.geometry
    }

    /// Whether the picture is cropped elsewhere than its leader, because the two may be unrelated.
    pub fn is_misaligned(&self) -> bool {
        self.plan.is_misaligned
    }

    /// Whether `CenterCrop` padded the raw picture with black, where torchvision would have padded the
    /// normalised picture.
    pub fn is_padded_before_normalising(&self) -> bool {
        self.plan.pads_before_normalising
    }

    /// The output's three axes, in the pipeline's layout.
    pub fn shape(&self) -> [usize; 3] {
        let (width, height) = self.size();
        match self.layout {
            Layout::Chw => [self.channels, height, width],
            Layout::Hwc => [height, width, self.channels],
        }
    }

    /// Fills `out`, which must have exactly the output's size and the alignment of its type.
    pub fn write(&self, out: &mut [u8]) {
        match self.sample {
            Sample::UInt8 => self.write_integers(out, |value| value as u8),
            Sample::UInt16 => self.write_integers(out, |value| value as u16),
            Sample::Int32 => self.write_integers(out, |value| value as i32),
            Sample::Int64 => self.write_integers(out, |value| value as i64),
            Sample::Float32 => self.write_floats(bytemuck::cast_slice_mut(out)),
            Sample::Float16 => self.write_halves(out, f16::from_f32),
            Sample::BFloat16 => self.write_halves(out, bf16::from_f32),
        }
    }

    fn write_integers<T: bytemuck::Pod + From<u8>>(&self, out: &mut [u8], cast: impl Fn(f32) -> T) {
        let out = bytemuck::cast_slice_mut(out);
        match self.plan.format.mode.has_float_canvas() {
            true => self.convert_floats(out, |value| cast(value.round())),
            false => self.convert_bytes(out, |_| T::from),
        }
        self.write_patches(out, |value| cast(value.round()));
    }

    fn write_floats(&self, out: &mut [f32]) {
        let scales = self.plan.format.scales();
        if self.plan.format.mode.has_float_canvas() {
            self.convert_floats(out, linear(scales[0]));
        } else if scales == [Scale::UNIT; 4] {
            // Dividing, rather than multiplying by 1/255, matches torchvision bit for bit.
            self.convert_bytes(out, |_| |byte| f32::from(byte) / 255.0);
        } else {
            self.convert_bytes(out, |channel| {
                let convert = linear(scales[channel]);
                move |byte| convert(byte.into())
            });
        }
        self.write_patches(out, |value| value);
    }

    fn write_halves<T: bytemuck::Pod>(&self, out: &mut [u8], round: impl Fn(f32) -> T + Copy) {
        let (out, scales) = (bytemuck::cast_slice_mut(out), self.plan.format.scales().map(linear));
        if self.plan.format.mode.has_float_canvas() {
            self.convert_floats(out, |value| round(scales[0](value)));
        } else {
            let tables: [[T; 256]; 4] =
                scales.map(|convert| std::array::from_fn(|byte| round(convert(byte as f32))));
            self.convert_bytes(out, |channel| {
                let table = &tables[channel];
                move |byte| table[usize::from(byte)]
            });
        }
        self.write_patches(out, round);
    }

    fn write_patches<T>(&self, out: &mut [T], cast: impl Fn(f32) -> T) {
        let size = self.size;
        for patch in &self.plan.patches {
            let (area, mut noise) = (patch.area, patch.noise_seed.map(Rng::new));
            for channel in 0..self.channels {
                let (from, to) = (patch.scales[channel], self.plan.format.scales()[channel]);
                let constant = from.to(to, patch.value[channel]);
                for y in area.y..area.y + area.size.height {
                    for pixel in (y * size.width + area.x..).take(area.size.width) {
                        let at = match self.layout {
                            Layout::Chw => channel * size.area() + pixel,
                            Layout::Hwc => pixel * self.channels + channel,
                        };
                        out[at] =
                            cast(noise.as_mut().map_or(constant, |rng| from.to(to, random::normal(rng)))
                                as f32);
                    }
                }
            }
        }
    }

    /// Fills `out` from a canvas that holds one `f32` for each pixel.
    fn convert_floats<T>(&self, out: &mut [T], convert: impl Fn(f32) -> T) {
        let rows = &mut *self.rows.borrow_mut();
        for (y, row) in out.chunks_exact_mut(self.size.width).enumerate() {
            self.fill(row.iter_mut(), self.source(rows, y).as_chunks().0, |&bytes| {
                convert(f32::from_ne_bytes(bytes))
            });
        }
    }

    /// Fills `out` from a canvas of bytes. `converter(channel)` gives the function from a byte to an output value.
    fn convert_bytes<T: bytemuck::Pod, F: Fn(u8) -> T>(&self, out: &mut [T], converter: impl Fn(usize) -> F) {
        let (width, area) = (self.size.width, self.size.area());
        assert_eq!(out.len(), area * self.channels, "the output has the picture's shape");
        let rows = &mut *self.rows.borrow_mut();
        let depth = rows.depth();
        #[cfg(target_arch = "x86_64")]
        if self.layout == Layout::Chw
            && let Some(stream) = Stream::new(out, width)
        {
            return self.stream_planes(rows, stream, converter);
        }
        accelerated(
            #[inline(always)]
            || {
                for y in 0..self.size.height {
                    let row = self.source(rows, y);
                    if self.layout == Layout::Hwc && (depth, self.channels) == (4, 3) {
                        let (red, green, blue) = (converter(0), converter(1), converter(2));
                        let values = out[3 * y * width..].as_chunks_mut().0.iter_mut();
                        self.fill(values, row.as_chunks().0, |&pixel| {
                            [red(byte_of(pixel, 0)), green(byte_of(pixel, 1)), blue(byte_of(pixel, 2))]
                        });
                        continue;
                    }
                    for channel in 0..self.channels {
                        let convert = converter(channel);
                        match self.layout {
                            Layout::Chw => {
                                let values = out[channel * area + y * width..][..width].iter_mut();
                                self.row(row, depth, channel, values, convert);
                            }
                            Layout::Hwc => {
                                let pixels = out[y * width * self.channels..].chunks_exact_mut(self.channels);
                                self.row(
                                    row,
                                    depth,
                                    channel,
                                    pixels.map(|pixel| &mut pixel[channel]),
                                    convert,
                                );
                            }
                        }
                    }
                }
            },
        );
    }

    /// As [`Self::convert_bytes`], for an output that is written past the cache.
    #[cfg(target_arch = "x86_64")]
    fn stream_planes<T: bytemuck::Pod, F: Fn(u8) -> T>(
        &self,
        rows: &mut Rows,
        mut stream: Stream<T>,
        converter: impl Fn(usize) -> F,
    ) {
        let (height, depth, flip) = (self.size.height, rows.depth(), self.plan.flip_x);
        accelerated(
            #[inline(always)]
            || {
                for y in 0..height {
                    let row = self.source(rows, y);
                    for channel in 0..self.channels {
                        let (y, convert) = (channel * height + y, converter(channel));
                        // SAFETY: each row of each channel comes once.
                        unsafe {
                            match depth {
                                1 => stream.write(y, row, flip, convert),
                                _ => stream.write(y, row.as_chunks().0, flip, |pixel| {
                                    convert(byte_of(pixel, channel))
                                }),
                            }
                        }
                    }
                }
            },
        );
    }

    /// The canvas pixels for row `y` of the output.
    #[inline(always)]
    fn source<'r>(&self, rows: &'r mut Rows, y: usize) -> &'r [u8] {
        rows.get(if self.plan.flip_y { self.size.height - 1 - y } else { y })
    }

    #[inline(always)]
    fn row<'o, T: 'o>(
        &self,
        row: &[u8],
        depth: usize,
        channel: usize,
        out: impl Iterator<Item = &'o mut T>,
        convert: impl Fn(u8) -> T,
    ) {
        if depth == 1 {
            self.fill(out, row, |&byte| convert(byte));
        } else {
            self.fill(out, row.as_chunks().0, |&pixel| convert(byte_of(pixel, channel)));
        }
    }

    #[inline(always)]
    fn fill<'o, P, T: 'o>(
        &self,
        out: impl Iterator<Item = &'o mut T>,
        pixels: &[P],
        convert: impl Fn(&P) -> T,
    ) {
        if self.plan.flip_x {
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

/// Shifting whole pixels vectorises well; picking every fourth byte does not.
#[inline(always)]
fn byte_of(pixel: [u8; 4], channel: usize) -> u8 {
    (u32::from_le_bytes(pixel) >> (8 * channel)) as u8
}

#[inline(always)]
fn linear(scale: Scale) -> impl Fn(f32) -> f32 + Copy {
    let (gain, bias) = (scale.gain as f32, scale.bias as f32);
    move |value| value * gain + bias
}
