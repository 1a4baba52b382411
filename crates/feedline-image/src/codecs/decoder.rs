//! Decodes a region of an opened image onto a canvas.

use image::ColorType;

use super::convert::{copy_colours, copy_values};
use super::gif::FirstFrame;
use super::input::{Body, Encoded};
use super::library::guarded;
use super::orientation::Orientation;
use super::png::PngDecoder;
use super::raw::read_values;
use super::tiff::apply_tiff_palette;
use crate::buffer::{PixelBuffer, check_allocation};
use crate::canvas::Canvas;
use crate::error::ImageError;
use crate::geometry::Rect;
use crate::jpeg::{BaselineDecoder, EntryPoints, ProgressiveDecoder, Script, decode_with_zune};
use crate::mode::Mode;

/// One thread's decoding buffers, reused from picture to picture.
#[derive(Default)]
pub(crate) struct Decoder {
    baseline: BaselineDecoder,
    progressive: ProgressiveDecoder,
    png: PngDecoder,
    /// The whole picture, in the sample format that a library decoded it to.
    native: PixelBuffer,
    values: Vec<f64>,
    /// The region before its orientation is applied.
    unoriented: Canvas,
}

impl Decoder {
    /// Decodes `region` of the upright picture into `out`.
    pub fn decode(
        &mut self,
        encoded: Encoded,
        region: Rect,
        mode: Mode,
        learnt: Option<&mut EntryPoints>,
        out: &mut Canvas,
    ) -> Result<(), ImageError> {
        let orientation = encoded.orientation;
        if orientation == Orientation::default() {
            return self.decode_stored(encoded, region, mode, learnt, out);
        }
        let region = orientation.stored_rect(region, encoded.stored);
        let mut unoriented = std::mem::take(&mut self.unoriented);
        self.decode_stored(encoded, region, mode, learnt, &mut unoriented)?;
        out.reserve(region.size)?;
        orientation.apply(&unoriented, out);
        self.unoriented = unoriented;
        Ok(())
    }

    /// Decodes `region` of the picture as it is stored, ignoring its orientation.
    fn decode_stored(
        &mut self,
        Encoded { body, file, stored, factor, tolerance, .. }: Encoded,
        region: Rect,
        mode: Mode,
        learnt: Option<&mut EntryPoints>,
        out: &mut Canvas,
    ) -> Result<(), ImageError> {
        let Self { baseline, progressive, png, native, values, .. } = self;
        out.reserve(region.size)?;
        let (pixels, channels, sample_bytes): (&[u8], _, _) = match body {
            Body::Values(values) => return copy_values(|at| values[at], stored, region, mode, out),
            _ if mode.keeps_values() && guarded(file, || read_values(file, stored, values))? => {
                return copy_values(|at| values[at], stored, region, mode, out);
            }
            Body::RawTiff => {
                let pixels = native.take(3 * stored.area())?;
                guarded(file, || {
                    read_values(file, stored, values)?;
                    apply_tiff_palette(file, values, pixels)
                })?;
                (pixels, 3, 1)
            }
            Body::Pixels { pixels, planar: true } if pixels.len() > stored.area() && !mode.keeps_values() => {
                let channels = pixels.len() / stored.area();
                let interleaved = native.take(pixels.len())?;
                for (channel, plane) in pixels.chunks_exact(stored.area()).enumerate() {
                    let targets = interleaved[channel..].iter_mut().step_by(channels);
                    targets.zip(plane).for_each(|(to, from)| *to = *from);
                }
                (interleaved, channels, 1)
            }
            Body::Pixels { pixels, .. } => (pixels, pixels.len() / stored.area(), 1),
            Body::Jpeg(header) => {
                if !mode.keeps_values() || (mode == Mode::P && header.is_grey()) {
                    if header.is_baseline() {
                        return baseline.decode(&header, (factor, tolerance), region, mode, learnt, out);
                    }
                    if let Some(script) = Script::read(&header)? {
                        return progressive.decode(&script, tolerance, region, mode, out);
                    }
                }
                let channels = guarded(file, || decode_with_zune(&header, tolerance, native))?;
                (native.bytes(), channels, 1)
            }
            Body::WebP(webp) => return webp.decode(region, mode, native, out),
            // If this declines the file, the library decodes it or says what is wrong.
            Body::Library("PNG", _)
                if !mode.keeps_values() && png.decode(file, region, mode, out).is_some() =>
            {
                return Ok(());
            }
            Body::Library("GIF", _) => {
                let FirstFrame { indices, colours } = guarded(file, || FirstFrame::read(file, stored))?;
                let pixels = native.take(4 * indices.len())?;
                let targets = pixels.as_chunks_mut().0.iter_mut();
                targets.zip(indices).for_each(|(pixel, index)| *pixel = colours[usize::from(index)]);
                (pixels, 4, 1)
            }
            Body::Library(name, decoder) => {
                let colour = decoder.color_type();
                if matches!(colour, ColorType::Rgb32F | ColorType::Rgba32F) {
                    return Err(ImageError::damaged(name, "its samples are floating-point"));
                }
                // Some decoders draw over the buffer's content, so the previous picture must be cleared.
                let pixels = native.zeros(decoder.total_bytes() as usize)?;
                // Decoders other than these keep up to two more copies of the picture.
                if !matches!(name, "PNG" | "BMP") {
                    check_allocation(2 * pixels.len())?;
                }
                guarded(file, || {
                    decoder.read_image_boxed(pixels).map_err(|error| ImageError::damaged(name, error))
                })?;
                let channels = usize::from(colour.channel_count());
                (pixels, channels, usize::from(colour.bytes_per_pixel()) / channels)
            }
        };
        match (channels, sample_bytes) {
            _ if !mode.keeps_values() => {
                copy_colours(pixels, stored.width, channels, sample_bytes, region, mode, out);
                Ok(())
            }
            (1, 1) => copy_values(|at| pixels[at].into(), stored, region, mode, out),
            (1, _) => {
                let words = pixels.as_chunks().0;
                copy_values(|at| u16::from_ne_bytes(words[at]).into(), stored, region, mode, out)
            }
            _ => Err(ImageError::NotOneChannel),
        }
    }
}
