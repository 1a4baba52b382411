//! Re-encodes large image files at a smaller size, for packing into shards.

use image::{ColorType, ExtendedColorType, ImageDecoder, ImageFormat};

use crate::codecs::{Input, WebP, encode, format_of, has_tiff_palette, open_with_library};
use crate::error::ImageError;
use crate::fallback::describe;
use crate::geometry::{ResizeTo, Size};
use crate::jpeg;
use crate::kernels::resample::Interpolation;
use crate::mode::{Layout, Mode};
use crate::pipeline::Pipeline;
use crate::run::Scratch;
use crate::transform::Transform;

/// The options for downscaling image files.
#[derive(Clone, Copy, Debug)]
pub struct Downscale {
    /// The limit on the longer side, in pixels.
    pub max_side: u32,
    /// The JPEG quality, from 1 to 100.
    pub quality: u8,
}

impl Downscale {
    /// The smaller file, or `None` if the picture is small enough. A JPEG stays a JPEG, and the rest become PNG.
    ///
    /// Palette indices and 16-bit grey are data rather than colours, so they are resized with nearest.
    pub fn run(
        self,
        file: &[u8],
        max_pixels: u64,
        scratch: &mut Scratch,
    ) -> Result<Option<Vec<u8>>, ImageError> {
        let (Size { width, height }, known_colour) = describe(file)?;
        let (longer, max_side) = (width.max(height), self.max_side as usize);
        if longer <= max_side {
            return Ok(None);
        }
        let [width, height] = [width, height].map(|side| ((side * max_side + longer / 2) / longer).max(1));
        let mut resized = |mode: Mode| {
            let to = ResizeTo::Exact { height: height as u32, width: width as u32 };
            let interpolation =
                if mode.keeps_values() { Interpolation::Nearest } else { Interpolation::Bicubic };
            let transforms = vec![Transform::Resize { to, interpolation, antialias: true }];
            let mut pipeline = Pipeline::new(transforms);
            (pipeline.mode, pipeline.layout) = (mode, Layout::Hwc);
            let len = width * height * if mode == Mode::I16 { 2 } else { mode.channels() };
            let mut aligned = vec![0u16; len.div_ceil(2)];
            let bytes = &mut bytemuck::cast_slice_mut(&mut aligned)[..len];
            pipeline.run(Input::File(file), 0, None, max_pixels, scratch)?.write(bytes);
            Ok::<_, ImageError>(bytes.to_vec())
        };

        let format = format_of(file);
        if format == Some(ImageFormat::Jpeg) {
            let header = jpeg::Header::read(file)?;
            let pixels = resized(if header.is_grey() { Mode::L } else { Mode::Rgb })?;
            // The EXIF block holds the orientation, which a loader may still apply.
            return encode::jpeg(&pixels, width, height, self.quality, header.exif).map(Some);
        }
        if let Ok(reader) = png::Decoder::new(std::io::Cursor::new(file)).read_info()
            && reader.info().color_type == png::ColorType::Indexed
        {
            return encode::indexed_png(&resized(Mode::P)?, width, height, reader.info()).map(Some);
        }
        let colour = match (known_colour, format) {
            (Some(colour), _) => colour,
            (_, Some(ImageFormat::Tiff)) if has_tiff_palette(file) => ColorType::Rgb8,
            (_, Some(ImageFormat::WebP)) if WebP::open(file)?.has_alpha => ColorType::Rgba8,
            (_, Some(ImageFormat::WebP)) => ColorType::Rgb8,
            _ => open_with_library(file, max_pixels)?.1.color_type(),
        };
        let (mode, colour) = match colour {
            ColorType::L16 => (Mode::I16, ExtendedColorType::L16),
            ColorType::L8 => (Mode::L, ExtendedColorType::L8),
            _ if colour.has_alpha() => (Mode::Rgba, ExtendedColorType::Rgba8),
            _ => (Mode::Rgb, ExtendedColorType::Rgb8),
        };
        encode::png(&resized(mode)?, width, height, colour).map(Some)
    }
}
