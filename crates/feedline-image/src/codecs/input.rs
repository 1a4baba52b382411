//! Recognises an image's format from its content, and reads its header.

use std::io::Cursor;

use image::{ImageDecoder, ImageFormat, metadata};

use super::library::{guarded, open_with_library};
use super::orientation::Orientation;
use super::tiff::{has_tiff_palette, tiff_size};
use super::webp::WebP;
use crate::error::ImageError;
use crate::geometry::Size;
use crate::jpeg;
use crate::mode::Mode;

/// A PNG with more pixels than this has its length checked before memory is allocated for it.
const LARGE_PNG_PIXELS: usize = 1 << 22;
/// The highest compression ratio that Deflate can reach.
const MAX_DEFLATE_RATIO: usize = 1032;

/// An image file, or an array of pixels. An array goes row by row, and must not be empty.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    File(&'a [u8]),
    /// One to four channels of bytes: interleaved, or one plane after another if `planar` is set.
    Pixels {
        pixels: &'a [u8],
        width: usize,
        height: usize,
        planar: bool,
    },
    /// One channel of numbers, for a mode that keeps values.
    Values {
        values: &'a [f64],
        width: usize,
        height: usize,
    },
}

/// An image whose header has been read.
pub(crate) struct Encoded<'a> {
    pub(super) body: Body<'a>,
    pub(super) file: &'a [u8],
    /// The size before the orientation is applied, divided by `factor`.
    pub(super) stored: Size,
    pub(super) orientation: Orientation,
    /// How many times smaller than its full size the image is to be decoded.
    pub(super) factor: usize,
}

#[expect(clippy::large_enum_variant, reason = "one lives at a time, and a box would cost an allocation")]
pub(super) enum Body<'a> {
    Jpeg(jpeg::Header<'a>),
    WebP(WebP<'a>),
    /// A format's name, and the `image` crate's decoder for it.
    Library(&'static str, Box<dyn ImageDecoder + 'a>),
    Pixels {
        pixels: &'a [u8],
        planar: bool,
    },
    Values(&'a [f64]),
    /// A TIFF that has a palette or whose values are kept. The `image` crate cannot read those.
    RawTiff,
}

impl<'a> Encoded<'a> {
    pub fn open(input: Input<'a>, mode: Mode, exif: bool, max_pixels: u64) -> Result<Self, ImageError> {
        let (body, width, height) = match input {
            Input::File(bytes) => return Self::open_file(bytes, mode, exif, max_pixels),
            Input::Pixels { pixels, width, height, planar } => {
                (Body::Pixels { pixels, planar }, width, height)
            }
            Input::Values { values, width, height } => (Body::Values(values), width, height),
        };
        Ok(Self {
            body,
            file: &[],
            stored: Size { width, height }.within(max_pixels)?,
            orientation: Orientation::default(),
            factor: 1,
        })
    }

    fn open_file(bytes: &'a [u8], mode: Mode, exif: bool, max_pixels: u64) -> Result<Self, ImageError> {
        let (body, stored, orientation) = match image::guess_format(bytes) {
            Ok(ImageFormat::Tiff) if mode.keeps_values() || has_tiff_palette(bytes) => {
                guarded(bytes, || {
                    let opened = open_with_library(bytes, max_pixels).ok().filter(|_| exif);
                    let orientation = opened.and_then(|(_, mut decoder)| decoder.orientation().ok());
                    Ok((Body::RawTiff, tiff_size(bytes)?, orientation))
                })?
            }
            Ok(ImageFormat::Jpeg) => {
                let header = jpeg::Header::read(bytes)?;
                let (size, chunk) = (header.size, header.exif.filter(|_| exif));
                (Body::Jpeg(header), size, chunk.and_then(metadata::Orientation::from_exif_chunk))
            }
            Ok(ImageFormat::WebP) => {
                let webp = WebP::open(bytes)?;
                let (size, chunk) = (webp.size, webp.exif.filter(|_| exif));
                (Body::WebP(webp), size, chunk.and_then(metadata::Orientation::from_exif_chunk))
            }
            _ => guarded(bytes, || {
                let (name, mut decoder) = open_with_library(bytes, max_pixels)?;
                let (width, height) = decoder.dimensions();
                let orientation = if exif { decoder.orientation().ok() } else { None };
                let size = Size::from([height, width]);
                if size.area() == 0 {
                    return Err(ImageError::damaged(name, "it has no pixels"));
                }
                Ok((Body::Library(name, decoder), size, orientation))
            })?,
        };
        let orientation = Orientation::from_exif(orientation.map_or(1, metadata::Orientation::to_exif));
        let stored = stored.within(max_pixels)?;
        if matches!(body, Body::Library("PNG", _)) && stored.area() > LARGE_PNG_PIXELS {
            check_png_length(bytes)?;
        }
        Ok(Self { body, file: bytes, stored, orientation, factor: 1 })
    }

    /// Whether the image can be decoded at a fraction of its size.
    pub fn can_reduce(&self, mode: Mode) -> bool {
        matches!(&self.body, Body::Jpeg(header) if header.is_baseline() && !mode.keeps_values())
    }

    pub fn reduce(&mut self, factor: usize) {
        (self.stored, self.factor) = (self.stored.reduced(factor), factor);
    }

    /// The size of the upright picture.
    pub fn size(&self) -> Size {
        self.orientation.size(self.stored)
    }
}

/// Fails if the file is too short to hold the pixels that its header claims.
fn check_png_length(bytes: &[u8]) -> Result<(), ImageError> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    let info = decoder.read_header_info().map_err(|error| ImageError::damaged("PNG", error))?;
    if info.raw_bytes() / MAX_DEFLATE_RATIO > bytes.len() {
        let problem =
            format!("it ends early: {} bytes cannot hold {}x{} pixels", bytes.len(), info.width, info.height);
        return Err(ImageError::damaged("PNG", problem));
    }
    Ok(())
}

/// Whether `bytes` start with the signature of a JPEG, PNG, WebP, GIF, BMP or TIFF file.
pub fn is_image(bytes: &[u8]) -> bool {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, Tiff, WebP};
    matches!(image::guess_format(bytes), Ok(Bmp | Gif | Jpeg | Png | Tiff | WebP))
}

/// The width and the height, read from the header alone.
pub fn size_of(bytes: &[u8]) -> Result<(usize, usize), ImageError> {
    let size = Encoded::open(Input::File(bytes), Mode::Rgb, false, u64::MAX)?.size();
    Ok((size.width, size.height))
}
