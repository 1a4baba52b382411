//! Pixels back to files.

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageDecoder, ImageEncoder, ImageFormat};

use crate::decode::{Encoded, open_other};
use crate::{ImageError, Input, Interpolation, Layout, Mode, Pipeline, ResizeTo, Scratch, Transform, jpeg};

/// `levels` are rows of pixels with one to four channels.
pub fn encode_png(levels: &[u8], width: usize, height: usize) -> Result<Vec<u8>, ImageError> {
    use ExtendedColorType::{L8, La8, Rgb8, Rgba8};
    png(levels, width, height, [L8, La8, Rgb8, Rgba8][levels.len() / (width * height) - 1])
}

fn png(bytes: &[u8], width: usize, height: usize, colour: ExtendedColorType) -> Result<Vec<u8>, ImageError> {
    let mut file = Vec::new();
    let written = PngEncoder::new(&mut file).write_image(bytes, width as u32, height as u32, colour);
    written.map(|()| file).map_err(|error| ImageError::damaged("PNG", error))
}

/// Whether `bytes` begin as an image that can be decoded does.
pub fn is_image(bytes: &[u8]) -> bool {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, Tiff, WebP};
    matches!(image::guess_format(bytes), Ok(Bmp | Gif | Jpeg | Png | Tiff | WebP))
}

/// Width and height, from the header alone.
pub fn size_of(bytes: &[u8]) -> Result<(usize, usize), ImageError> {
    let size = Encoded::open(Input::File(bytes), Mode::Rgb, false, u64::MAX)?.size();
    Ok((size.width, size.height))
}

/// Makes pictures smaller, for storing.
#[derive(Clone, Copy, Debug)]
pub struct Shrink {
    pub max_side: u32,
    /// For JPEG, from 1 to 100.
    pub quality: u8,
}

impl Shrink {
    /// The smaller file, or `None` if the picture is small enough. A JPEG stays one, and the rest become PNG.
    ///
    /// Palette indices and 16-bit grey are numbers rather than light, so they are picked and never blended.
    pub fn run(
        self,
        file: &[u8],
        max_pixels: u64,
        scratch: &mut Scratch,
    ) -> Result<Option<Vec<u8>>, ImageError> {
        let (width, height) = size_of(file)?;
        let (longer, most) = (width.max(height), self.max_side as usize);
        if longer <= most {
            return Ok(None);
        }
        let [width, height] = [width, height].map(|side| ((side * most + longer / 2) / longer).max(1));
        let mut shrunk = |mode: Mode| {
            let to = ResizeTo::Exact { height: height as u32, width: width as u32 };
            let interpolation =
                if mode.keeps_values() { Interpolation::Nearest } else { Interpolation::Bicubic };
            let transforms = vec![Transform::Resize { to, interpolation, antialias: true }];
            let mut pipeline = Pipeline::new(transforms);
            (pipeline.mode, pipeline.layout) = (mode, Layout::Hwc);
            let len = width * height * if mode == Mode::I16 { 2 } else { mode.channels() };
            let mut aligned = vec![0u16; len.div_ceil(2)];
            let bytes = &mut bytemuck::cast_slice_mut(&mut aligned)[..len];
            pipeline.run(Input::File(file), 0, max_pixels, scratch)?.write(bytes);
            Ok::<_, ImageError>(bytes.to_vec())
        };

        let format = image::guess_format(file).ok();
        if format == Some(ImageFormat::Jpeg) {
            let header = jpeg::Header::read(file)?;
            let levels = shrunk(if header.is_grey() { Mode::L } else { Mode::Rgb })?;
            return self.jpeg(&levels, width, height, header.exif).map(Some);
        }
        if let Ok(reader) = png::Decoder::new(std::io::Cursor::new(file)).read_info()
            && reader.info().color_type == png::ColorType::Indexed
        {
            return indexed_png(&shrunk(Mode::P)?, width, height, reader.info()).map(Some);
        }
        let colour =
            match format == Some(ImageFormat::Tiff) && crate::values::tiff_palette_mark(file).is_some() {
                true => image::ColorType::Rgb8,
                false => open_other(file, format, max_pixels)?.1.color_type(),
            };
        let (mode, colour) = match colour {
            image::ColorType::L16 => (Mode::I16, ExtendedColorType::L16),
            image::ColorType::L8 => (Mode::L, ExtendedColorType::L8),
            _ if colour.has_alpha() => (Mode::Rgba, ExtendedColorType::Rgba8),
            _ => (Mode::Rgb, ExtendedColorType::Rgb8),
        };
        png(&shrunk(mode)?, width, height, colour).map(Some)
    }

    fn jpeg(
        self,
        levels: &[u8],
        width: usize,
        height: usize,
        exif: Option<&[u8]>,
    ) -> Result<Vec<u8>, ImageError> {
        use jpeg_encoder::{ChromaSubsamplingMethod, ColorType, Encoder, SamplingFactor};
        let (mut file, damaged) = (Vec::new(), |error| ImageError::damaged("JPEG", error));
        let mut encoder = Encoder::new(&mut file, self.quality);
        encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
        encoder.set_chroma_subsampling_method(ChromaSubsamplingMethod::Average);
        // It holds the orientation, which `exif=True` still needs.
        exif.map_or(Ok(()), |exif| encoder.add_exif_metadata(exif)).map_err(damaged)?;
        let colour = if levels.len() == width * height { ColorType::Luma } else { ColorType::Rgb };
        encoder.encode(levels, width as u16, height as u16, colour).map_err(damaged)?;
        Ok(file)
    }
}

fn indexed_png(indices: &[u8], width: usize, height: usize, like: &png::Info) -> Result<Vec<u8>, ImageError> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(like.palette.clone().unwrap_or_default());
    if let Some(alpha) = like.trns.clone() {
        encoder.set_trns(alpha);
    }
    let written = encoder.write_header().and_then(|mut writer| {
        writer.write_image_data(indices)?;
        writer.finish()
    });
    written.map(|()| file).map_err(|error| ImageError::damaged("PNG", error))
}
