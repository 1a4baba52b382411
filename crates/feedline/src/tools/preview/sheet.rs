//! An RGB image on which a preview's pictures and captions are drawn.

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::FONT_6X13;
use embedded_graphics::pixelcolor::{Rgb888, RgbColor};
use embedded_graphics::prelude::{DrawTarget, Drawable, OriginDimensions, Pixel, Point, Size};
use embedded_graphics::text::{Baseline, Text};
use feedline_core::{Array, ErrorKind, Result};
use feedline_formats::content::{ArrayView, Shape};
use feedline_image::{Input, Interpolation, Layout, Pipeline, ResizeTo, Scratch, Transform};

pub(super) struct Sheet {
    pub levels: Vec<u8>,
    pub width: usize,
}

/// Where a picture lies on the sheet. Each pair has the horizontal number first.
pub(super) struct Placement {
    pub corner: [usize; 2],
    /// Its size on the sheet, and its own.
    pub shown: [usize; 2],
    pub size: [usize; 2],
}

impl Sheet {
    pub const TEXT_HEIGHT: usize = 13;

    /// The bytes from the pixel at `x`, `y` on.
    pub fn at(&mut self, x: usize, y: usize) -> &mut [u8] {
        &mut self.levels[(y * self.width + x) * 3..]
    }

    /// Draws as much of `text` as fits in `max_width` pixels.
    pub fn write(&mut self, text: &str, colour: Rgb888, x: usize, y: usize, max_width: usize) {
        let text: String = text.chars().filter(|letter| !letter.is_control()).take(max_width / 6).collect();
        let (corner, style) = (Point::new(x as i32, y as i32), MonoTextStyle::new(&FONT_6X13, colour));
        let Ok(_) = Text::with_baseline(&text, corner, style, Baseline::Top).draw(self);
    }
}

impl OriginDimensions for Sheet {
    fn size(&self) -> Size {
        Size::new(self.width as u32, (self.levels.len() / 3 / self.width) as u32)
    }
}

impl DrawTarget for Sheet {
    type Color = Rgb888;
    type Error = std::convert::Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Self::Error> {
        for Pixel(point, colour) in pixels {
            let rgb = [colour.r(), colour.g(), colour.b()];
            self.at(point.x as usize, point.y as usize)[..3].copy_from_slice(&rgb);
        }
        Ok(())
    }
}

/// Draws the single picture in `array` in the middle of the tile at `x`, `y`, with its normalisation undone.
pub(super) fn paste(
    array: &Array,
    pipeline: &Pipeline,
    side: usize,
    sheet: &mut Sheet,
    x: usize,
    y: usize,
) -> Result<Placement> {
    let view = ArrayView { bytes: array.bytes(), dtype: array.dtype(), shape: Shape::default() };
    let (planar, channels) = (pipeline.layout == Layout::Chw, pipeline.channels());
    let [height, width] = [3, 2].map(|back| array.shape()[array.shape().len() - back + usize::from(planar)]);
    let denormalise: Vec<_> = (0..channels).map(|channel| pipeline.denormaliser(channel)).collect();
    let channel = |at: usize| if planar { at / (width * height) } else { at % channels };
    let values = (0..view.count()).map(|at| denormalise[channel(at)](view.get(at).to_f64()));
    // Values that are not 8-bit levels, such as depths, are stretched from black to white.
    let finite = || values.clone().filter(|value| value.is_finite());
    let (low, high) = match pipeline.mode.keeps_values() {
        true => (finite().fold(f64::MAX, f64::min), finite().fold(f64::MIN, f64::max)),
        false => (0.0, 255.0),
    };
    let levels: Vec<_> = values.map(|value| ((value - low) * 255.0 / (high - low)).round() as u8).collect();

    let longer = width.max(height);
    let [across, down] = [width, height].map(|length| (length * side / longer).max(1));
    let interpolation = if longer < side { Interpolation::Nearest } else { Interpolation::Bilinear };
    let to = ResizeTo::Exact { height: down as u32, width: across as u32 };
    let mut fit = Pipeline::new([Transform::Resize { to, interpolation, antialias: true }]);
    fit.layout = Layout::Hwc;
    let (mut tile, mut scratch) = (vec![0; across * down * 3], Scratch::default());
    let picture =
        fit.run(Input::Pixels { pixels: &levels, width, height, planar }, 0, None, u64::MAX, &mut scratch);
    picture.map_err(|error| ErrorKind::Internal.error(error.to_string()))?.write(&mut tile);
    let corner = [x + (side - across) / 2, y + (side - down) / 2];
    for (row, pixels) in (corner[1]..).zip(tile.chunks_exact(across * 3)) {
        sheet.at(corner[0], row)[..pixels.len()].copy_from_slice(pixels);
    }
    Ok(Placement { corner, shown: [across, down], size: [width, height] })
}
