//! Picks a decoder by content, and gives a region of the picture in the wanted mode.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{ColorType, ImageDecoder, ImageFormat, ImageReader, Limits};

use crate::geometry::{Canvas, Rect, Size};
use crate::space::Space;
use crate::{ImageError, Mode, jpeg};

/// An image whose header has been read.
pub(crate) struct Encoded<'a> {
    body: Body<'a>,
    stored: Size,
    turn: Turn,
}

#[expect(clippy::large_enum_variant, reason = "one lives at a time, and a box would cost an allocation")]
enum Body<'a> {
    Jpeg(jpeg::Header<'a>),
    Other(&'static str, Box<dyn ImageDecoder + 'a>),
}

impl<'a> Encoded<'a> {
    pub fn open(bytes: &'a [u8], exif: bool, max_pixels: u64) -> Result<Self, ImageError> {
        let (body, stored, orientation) = match image::guess_format(bytes) {
            Ok(ImageFormat::Jpeg) => {
                let header = jpeg::Header::read(bytes)?;
                let (size, orientation) =
                    (header.size, header.exif.filter(|_| exif).and_then(Orientation::from_exif_chunk));
                (Body::Jpeg(header), size, orientation)
            }
            format => {
                let (name, mut decoder) = open_other(bytes, format.ok(), max_pixels)?;
                let (width, height) = decoder.dimensions();
                let orientation = if exif { decoder.orientation().ok() } else { None };
                let size = Size { width: width as usize, height: height as usize };
                if size.area() == 0 {
                    return Err(ImageError::damaged(name, "it has no pixels"));
                }
                (Body::Other(name, decoder), size, orientation)
            }
        };
        let turn = Turn::from_exif(orientation.map_or(1, Orientation::to_exif));
        Ok(Self { body, stored: stored.within(max_pixels)?, turn })
    }

    /// The size once it is turned upright.
    pub fn size(&self) -> Size {
        self.turn.size(self.stored)
    }
}

fn open_other(
    bytes: &[u8],
    format: Option<ImageFormat>,
    max_pixels: u64,
) -> Result<(&'static str, Box<dyn ImageDecoder + '_>), ImageError> {
    let (name, format) = match format {
        Some(format @ ImageFormat::Png) => ("PNG", format),
        Some(format @ ImageFormat::WebP) => ("WebP", format),
        Some(format @ ImageFormat::Gif) => ("GIF", format),
        Some(format @ ImageFormat::Bmp) => ("BMP", format),
        Some(format @ ImageFormat::Tiff) => ("TIFF", format),
        _ if bytes.is_empty() => return Err(ImageError::Empty),
        _ => return Err(ImageError::Unknown(bytes[..bytes.len().min(16)].escape_ascii().to_string())),
    };
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = limits.max_alloc.max(Some(max_pixels.saturating_mul(8)));
    reader.limits(limits);
    Ok((name, Box::new(reader.into_decoder().map_err(|error| ImageError::damaged(name, error))?)))
}

#[derive(Default)]
pub(crate) struct Decoder {
    baseline: jpeg::Baseline,
    /// What a library decoder gave, in its own sample format.
    native: Space,
    unturned: Canvas,
}

impl Decoder {
    /// Leaves `region` of the upright picture in `out`.
    pub fn decode(
        &mut self,
        encoded: Encoded,
        region: Rect,
        mode: Mode,
        out: &mut Canvas,
    ) -> Result<(), ImageError> {
        let Encoded { body, stored, turn } = encoded;
        let region = turn.stored_rect(region, stored);
        let canvas = if turn == Turn::default() { &mut *out } else { &mut self.unturned };
        match body {
            Body::Jpeg(header) if header.is_baseline() => {
                self.baseline.decode(&header, region, mode, canvas)?
            }
            Body::Jpeg(header) => {
                let channels = jpeg::decode_general(&header, &mut self.native)?;
                convert(self.native.bytes(), stored.width, channels, 1, region, mode, canvas);
            }
            Body::Other(name, decoder) => {
                let colour = decoder.color_type();
                if matches!(colour, ColorType::Rgb32F | ColorType::Rgba32F) {
                    return Err(ImageError::damaged(name, "its samples are floating-point"));
                }
                let native = self.native.take(decoder.total_bytes() as usize);
                // Some decoders draw onto what is there, which must not be the last picture.
                native.fill(0);
                decoder.read_image_boxed(native).map_err(|error| ImageError::damaged(name, error))?;
                let channels = usize::from(colour.channel_count());
                convert(
                    native,
                    stored.width,
                    channels,
                    usize::from(colour.bytes_per_pixel()) / channels,
                    region,
                    mode,
                    canvas,
                );
            }
        }
        if turn != Turn::default() {
            turn.apply(&self.unturned, out);
        }
        Ok(())
    }
}

/// Pillow's grey.
#[inline(always)]
pub(crate) fn luma([r, g, b, _]: [u8; 4]) -> u8 {
    ((u32::from(r) * 19595 + u32::from(g) * 38470 + u32::from(b) * 7471 + 0x8000) >> 16) as u8
}

/// Copies `region` of grey, grey-alpha, RGB or RGBA pixels. Wider samples keep their high byte.
fn convert(
    pixels: &[u8],
    width: usize,
    channels: usize,
    sample: usize,
    region: Rect,
    mode: Mode,
    out: &mut Canvas,
) {
    let high = if cfg!(target_endian = "little") { sample - 1 } else { 0 };
    let step = channels * sample;
    let rgba = |pixel: &[u8]| {
        let at = |channel: usize| pixel[channel * sample + high];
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
        if depth == 1 {
            row.iter_mut().zip(source).for_each(|(level, pixel)| *level = luma(rgba(pixel)));
        } else {
            row.as_chunks_mut().0.iter_mut().zip(source).for_each(|(out, pixel)| *out = rgba(pixel));
        }
    }
}

/// An EXIF orientation: mirror the stored picture, and then swap its axes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Turn {
    mirror_x: bool,
    mirror_y: bool,
    swap: bool,
}

impl Turn {
    fn from_exif(code: u8) -> Self {
        Self {
            mirror_x: matches!(code, 2 | 3 | 7 | 8),
            mirror_y: matches!(code, 3 | 4 | 6 | 7),
            swap: code >= 5,
        }
    }

    fn size(self, size: Size) -> Size {
        if self.swap { Size { width: size.height, height: size.width } } else { size }
    }

    /// Where a rectangle of the upright picture lies in the stored one.
    fn stored_rect(self, rect: Rect, stored: Size) -> Rect {
        let size = self.size(rect.size);
        let (x, y) = if self.swap { (rect.y, rect.x) } else { (rect.x, rect.y) };
        let x = if self.mirror_x { stored.width - size.width - x } else { x };
        let y = if self.mirror_y { stored.height - size.height - y } else { y };
        Rect { x, y, size }
    }

    fn apply(self, stored: &Canvas, out: &mut Canvas) {
        let size = self.size(stored.size);
        for (y, row) in
            out.reshape(size, stored.depth).chunks_exact_mut(size.width * stored.depth).enumerate()
        {
            for (x, pixel) in row.chunks_exact_mut(stored.depth).enumerate() {
                let dot = Rect { x, y, size: Size { width: 1, height: 1 } };
                pixel.copy_from_slice(stored.row(self.stored_rect(dot, stored.size), 0));
            }
        }
    }
}
