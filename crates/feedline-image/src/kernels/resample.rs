//! Resizes a picture, computing only the part of the result that later crops keep.

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::{F32, U8, U8x4};
use fast_image_resize::{PixelTrait, ResizeAlg, ResizeOptions};
use serde::{Deserialize, Serialize};

use super::convolution::{Axis, Convolution, Kernel};
use crate::buffer::check_allocation;
use crate::canvas::Canvas;
use crate::error::ImageError;
use crate::geometry::{Rect, Size};
use crate::mode::Mode;

/// A resampling method, under Pillow's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Interpolation {
    Nearest,
    #[default]
    Bilinear,
    Bicubic,
    Box,
    Hamming,
    Lanczos,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Filter {
    pub interpolation: Interpolation,
    /// The result matches Pillow's if this is set, and OpenCV's if it is not.
    pub antialias: bool,
}

/// The working memory for resizing.
#[derive(Default)]
pub(crate) struct Resizer {
    pub convolution: Convolution,
    /// For what our own convolution leaves: floats, alpha, and processors without AVX2.
    library: fast_image_resize::Resizer,
}

#[cfg(test)]
impl Resizer {
    /// A resizer whose library uses no SIMD instructions.
    pub fn scalar() -> Self {
        let mut resizer = Self::default();
        // SAFETY: this asks nothing of the processor.
        unsafe { resizer.library.set_cpu_extensions(fast_image_resize::CpuExtensions::None) };
        resizer
    }
}

/// Resizes `from` one size `to` another, and keeps `window` of the result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resample {
    pub from: Size,
    pub to: Size,
    pub window: Rect,
    pub filter: Filter,
}

impl Resample {
    /// The convolution's kernel, or `None` for nearest.
    fn kernel(&self) -> Option<Kernel> {
        Some(match self.filter.interpolation {
            Interpolation::Nearest => return None,
            Interpolation::Box => Kernel::Box,
            Interpolation::Bilinear => Kernel::Triangle,
            Interpolation::Hamming => Kernel::Hamming,
            Interpolation::Bicubic if self.filter.antialias => Kernel::CatmullRom,
            Interpolation::Bicubic => Kernel::SharpCubic,
            Interpolation::Lanczos if self.filter.antialias => Kernel::Lanczos3,
            Interpolation::Lanczos => Kernel::Lanczos4,
        })
    }

    /// The window's edges in source coordinates: left and right, then top and bottom.
    fn edges(&self) -> [[f64; 2]; 2] {
        let Rect { x, y, size } = self.window;
        let back = |edge: usize, from: usize, to: usize| edge as f64 * from as f64 / to as f64;
        [
            [x, x + size.width].map(|edge| back(edge, self.from.width, self.to.width)),
            [y, y + size.height].map(|edge| back(edge, self.from.height, self.to.height)),
        ]
    }

    /// The source pixels that the window depends on.
    pub fn input_rect(&self) -> Rect {
        let span = |[low, high]: [f64; 2], from: usize, to: usize| {
            let reach = self.kernel().map_or(0.5, Kernel::reach) * (from as f64 / to as f64).max(1.0);
            let start = (low - reach).max(0.0) as usize;
            (start, ((high + reach).ceil() as usize).min(from) - start)
        };
        let [across, down] = self.edges();
        let (x, width) = span(across, self.from.width, self.to.width);
        let (y, height) = span(down, self.from.height, self.to.height);
        Rect { x, y, size: Size { width, height } }
    }

    /// Where the window lies in [`Self::input_rect`]: across, and then down.
    fn axes(&self) -> [Axis; 2] {
        let axis = |[low, high]: [f64; 2], start: usize, inputs: usize, outputs: usize| {
            let (offset, mut length) = (low - start as f64, high - low);
            // Where rounding would put the far edge outside the source, move it in by the smallest step.
            if offset + length > inputs as f64 {
                length = (inputs as f64 - offset).next_down();
            }
            Axis { inputs, offset, length, outputs }
        };
        let ([across, down], input, window) = (self.edges(), self.input_rect(), self.window.size);
        [
            axis(across, input.x, input.size.width, window.width),
            axis(down, input.y, input.size.height, window.height),
        ]
    }

    /// Prepares `convolution` to give the result row by row. Returns `false` if only [`Self::apply`] can do the work.
    pub fn prepare(&self, convolution: &mut Convolution, rect: Rect, mode: Mode) -> bool {
        let kernel = self.kernel().filter(|_| matches!(mode, Mode::Rgb | Mode::L));
        kernel.is_some_and(|kernel| convolution.prepare(rect, self.axes(), kernel, self.filter.antialias))
    }

    /// `rect` is where the pixels of [`Self::input_rect`] lie in `source`.
    pub fn apply(
        &self,
        Resizer { convolution, library }: &mut Resizer,
        source: &Canvas,
        rect: Rect,
        mode: Mode,
        out: &mut Canvas,
    ) -> Result<(), ImageError> {
        if self.prepare(convolution, rect, mode) {
            let (size, depth) = (self.window.size, source.depth);
            for (y, row) in out.reshape(size, depth).chunks_exact_mut(size.width * depth).enumerate() {
                row.copy_from_slice(convolution.row(source, y));
            }
            return Ok(());
        }
        check_allocation(self.library_bytes(mode))?;
        match source.depth {
            _ if self.kernel().is_none() => self.pick_nearest(source, rect, out),
            1 => self.use_library::<U8>(library, source, rect, false, out),
            _ if mode.has_float_canvas() => self.use_library::<F32>(library, source, rect, false, out),
            _ => self.use_library::<U8x4>(library, source, rect, mode == Mode::Rgba, out),
        }
        Ok(())
    }

    /// An upper bound on what the library allocates: rows between its two passes, and for RGBA a weighted
    /// copy of the source.
    fn library_bytes(&self, mode: Mode) -> usize {
        let (source, window) = (self.input_rect().size, self.window.size);
        let between = (source.height * window.width).max(window.height * source.width);
        4 * (between + if mode == Mode::Rgba { source.area() } else { 0 })
    }

    fn use_library<P: PixelTrait>(
        &self,
        resizer: &mut fast_image_resize::Resizer,
        source: &Canvas,
        rect: Rect,
        alpha: bool,
        out: &mut Canvas,
    ) {
        let kernel = self.kernel().expect("only nearest has no kernel").for_library();
        let algorithm = if self.filter.antialias {
            ResizeAlg::Convolution(kernel)
        } else {
            ResizeAlg::Interpolation(kernel)
        };
        let [across, down] = self.axes();
        let options = ResizeOptions::new().resize_alg(algorithm).use_alpha(alpha);
        let options = options.crop(across.offset, down.offset, across.length, down.length);

        let sides = |size: Size| (size.width as u32, size.height as u32);
        let ((all_w, all_h), (w, h), (out_w, out_h)) =
            (sides(source.size), sides(rect.size), sides(self.window.size));
        let all =
            TypedImageRef::<P>::from_buffer(all_w, all_h, source.bytes()).expect("a canvas fits its size");
        let part = TypedCroppedImage::from_ref(&all, rect.x as u32, rect.y as u32, w, h)
            .expect("a stage reads inside its input");
        let bytes = out.reshape(self.window.size, source.depth);
        let mut result = TypedImage::<P>::from_buffer(out_w, out_h, bytes).expect("a canvas fits its size");
        resizer.resize_typed(&part, &mut result, &options).expect("the window lies inside the source");
    }

    /// Yields the source row or column for each row or column of the result, from `start` on.
    ///
    /// The arithmetic accumulates and rounds as Pillow's and OpenCV's do, so that masks match theirs exactly.
    fn nearest(&self, start: usize, from: usize, to: usize) -> impl Iterator<Item = usize> + Clone {
        let (step, inverse, antialias) =
            (from as f64 / to as f64, 1.0 / (to as f64 / from as f64), self.filter.antialias);
        let mut middle = (0..start).fold(step / 2.0, |middle, _| middle + step);
        (start..).map(move |at| {
            let place = if antialias { middle } else { at as f64 * inverse };
            middle += step;
            (place as usize).min(from - 1)
        })
    }

    fn pick_nearest(&self, source: &Canvas, rect: Rect, out: &mut Canvas) {
        let (input, depth) = (self.input_rect(), source.depth);
        let columns = self.nearest(self.window.x, self.from.width, self.to.width);
        let rows = out.reshape(self.window.size, depth).chunks_exact_mut(self.window.size.width * depth);
        for (y, row) in self.nearest(self.window.y, self.from.height, self.to.height).zip(rows) {
            let from = source.row(rect, y - input.y);
            for (x, pixel) in columns.clone().zip(row.chunks_exact_mut(depth)) {
                pixel.copy_from_slice(&from[(x - input.x) * depth..][..depth]);
            }
        }
    }
}
