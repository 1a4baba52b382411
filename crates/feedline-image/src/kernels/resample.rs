//! Resizes a picture, computing only the part of the result that later crops keep.

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::{F32, U8, U8x4};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};
use serde::{Deserialize, Serialize};

use crate::canvas::Canvas;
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

/// Resizes `from` one size `to` another, and keeps `window` of the result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resample {
    pub from: Size,
    pub to: Size,
    pub window: Rect,
    pub filter: Filter,
}

impl Resample {
    /// The convolution kernel, and how many pixels it reaches to each side.
    fn kernel(&self) -> (Option<FilterType>, f64) {
        let custom = |name, weight, reach| {
            (fast_image_resize::Filter::new(name, weight, reach).ok().map(FilterType::Custom), reach)
        };
        match self.filter.interpolation {
            Interpolation::Bicubic if !self.filter.antialias => custom("cubic", sharp_cubic, 2.0),
            Interpolation::Lanczos if !self.filter.antialias => custom("Lanczos4", lanczos4, 4.0),
            Interpolation::Nearest => (None, 0.5),
            Interpolation::Box => (Some(FilterType::Box), 0.5),
            Interpolation::Bilinear => (Some(FilterType::Bilinear), 1.0),
            Interpolation::Hamming => (Some(FilterType::Hamming), 1.0),
            Interpolation::Bicubic => (Some(FilterType::CatmullRom), 2.0),
            Interpolation::Lanczos => (Some(FilterType::Lanczos3), 3.0),
        }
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
            let reach = self.kernel().1 * (from as f64 / to as f64).max(1.0);
            let start = (low - reach).max(0.0) as usize;
            (start, ((high + reach).ceil() as usize).min(from) - start)
        };
        let [across, down] = self.edges();
        let (x, width) = span(across, self.from.width, self.to.width);
        let (y, height) = span(down, self.from.height, self.to.height);
        Rect { x, y, size: Size { width, height } }
    }

    /// An upper bound on what the resizer allocates: rows between its two passes, and for RGBA a weighted
    /// copy of the source.
    pub fn working_bytes(&self, mode: Mode) -> usize {
        let (source, window) = (self.input_rect().size, self.window.size);
        let between = (source.height * window.width).max(window.height * source.width);
        4 * (between + if mode == Mode::Rgba { source.area() } else { 0 })
    }

    /// `rect` is where the pixels of [`Self::input_rect`] lie in `source`.
    pub fn apply(&self, resizer: &mut Resizer, source: &Canvas, rect: Rect, mode: Mode, out: &mut Canvas) {
        if self.filter.interpolation == Interpolation::Nearest {
            return self.pick_nearest(source, rect, out);
        }
        match source.depth {
            1 => self.convolve::<U8>(resizer, source, rect, false, out),
            _ if mode.has_float_canvas() => self.convolve::<F32>(resizer, source, rect, false, out),
            _ => self.convolve::<U8x4>(resizer, source, rect, mode == Mode::Rgba, out),
        }
    }

    fn convolve<P: PixelTrait>(
        &self,
        resizer: &mut Resizer,
        source: &Canvas,
        rect: Rect,
        alpha: bool,
        out: &mut Canvas,
    ) {
        let kernel = self.kernel().0.expect("only nearest has no kernel");
        let algorithm = if self.filter.antialias {
            ResizeAlg::Convolution(kernel)
        } else {
            ResizeAlg::Interpolation(kernel)
        };
        let input = self.input_rect();
        // Where rounding would put the far edge outside the source, move it in by the smallest step.
        let fit = |[low, high]: [f64; 2], start: usize, room: usize| {
            let (offset, length) = (low - start as f64, high - low);
            (offset, if offset + length > room as f64 { (room as f64 - offset).next_down() } else { length })
        };
        let [across, down] = self.edges();
        let (left, width) = fit(across, input.x, input.size.width);
        let (top, height) = fit(down, input.y, input.size.height);
        let options =
            ResizeOptions::new().resize_alg(algorithm).use_alpha(alpha).crop(left, top, width, height);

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

/// Keys' cubic with a slope of -0.75, where Pillow's has -0.5.
fn sharp_cubic(x: f64) -> f64 {
    match x.abs() {
        x @ ..1.0 => (1.25 * x - 2.25) * x * x + 1.0,
        x @ ..2.0 => -0.75 * (x - 1.0) * (x - 2.0) * (x - 2.0),
        _ => 0.0,
    }
}

fn lanczos4(x: f64) -> f64 {
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { libm::sin(x) / x };
    let angle = x * std::f64::consts::PI;
    if x.abs() < 4.0 { sinc(angle) * sinc(angle / 4.0) } else { 0.0 }
}
