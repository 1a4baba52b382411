//! Recognises an image's format from its content, and reads its header.

use std::io::Cursor;

use image::{ImageDecoder, ImageFormat, metadata};

use super::library::{guarded, open_with_library};
use super::orientation::Orientation;
use super::signature::recognise;
use super::tiff::{has_tiff_palette, read_tiff_header};
use super::webp::WebP;
use crate::error::ImageError;
use crate::geometry::Size;
use crate::jpeg;
use crate::mode::Mode;
use crate::tolerance::Tolerance;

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

/// How a file is to be decoded.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    pub mode: Mode,
    pub exif: bool,
    pub tolerance: Tolerance,
    pub max_pixels: u64,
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
    pub(super) tolerance: Tolerance,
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
    pub fn open(input: Input<'a>, settings: Settings) -> Result<Self, ImageError> {
        let (body, width, height) = match input {
            Input::File(bytes) => return Self::open_file(bytes, settings),
            Input::Pixels { pixels, width, height, planar } => {
                (Body::Pixels { pixels, planar }, width, height)
            }
            Input::Values { values, width, height } => (Body::Values(values), width, height),
        };
        Ok(Self {
            body,
            file: &[],
            stored: Size { width, height }.within(settings.max_pixels)?,
            tolerance: settings.tolerance,
            orientation: Orientation::default(),
            factor: 1,
        })
    }

    fn open_file(bytes: &'a [u8], settings: Settings) -> Result<Self, ImageError> {
        let Settings { mode, exif, tolerance, max_pixels } = settings;
        let (body, stored, orientation) = match recognise(bytes)?.1 {
            // A TIFF's orientation is part of the picture, and so is always applied.
            ImageFormat::Tiff => guarded(bytes, || {
                let (size, orientation) = read_tiff_header(bytes)?;
                let body = match mode.keeps_values() || has_tiff_palette(bytes) {
                    true => Body::RawTiff,
                    false => Body::Library("TIFF", open_with_library(bytes, max_pixels)?.1),
                };
                Ok((body, size, metadata::Orientation::from_exif(orientation)))
            })?,
            ImageFormat::Jpeg => {
                let header = jpeg::Header::read(bytes)?;
                let (size, chunk) = (header.size, header.exif.filter(|_| exif));
                (Body::Jpeg(header), size, chunk.and_then(metadata::Orientation::from_exif_chunk))
            }
            ImageFormat::WebP => {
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
        Ok(Self { body, file: bytes, stored, orientation, factor: 1, tolerance })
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
