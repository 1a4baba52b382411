//! A contact sheet of samples as a model would get them.

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::FONT_6X13;
use embedded_graphics::pixelcolor::{Rgb888, RgbColor};
use embedded_graphics::prelude::{DrawTarget, Drawable, OriginDimensions, Pixel, Point, Size};
use embedded_graphics::text::{Baseline, Text};
use feedline_core::{Array, Cancel, Column, Error, ErrorKind, Result};
use feedline_formats::LABEL;
use feedline_formats::content::{ArrayView, Shape};
use feedline_image::{Input, Interpolation, Layout, Pipeline, ResizeTo, Scratch, Transform, encode_png};
use feedline_order::{Permutation, hash};
use serde::Serialize;

use crate::dataset::{Dataset, Part};
use crate::engine::decode::Decoder;
use crate::fields::catalogue::Field;
use crate::fields::image::ImageCodec;
use crate::read::ReadContext;

const GAP: usize = 4;
const LINE: usize = 15;
const RIGHT: Rgb888 = Rgb888::new(96, 224, 96);
const WRONG: Rgb888 = Rgb888::new(255, 96, 96);
const BACKGROUND: u8 = 32;
const MOST_TILES: u64 = 1024;

#[derive(Clone, Debug)]
pub struct PreviewOptions {
    pub count: u64,
    /// Chooses the samples, and their augmentation.
    pub seed: u64,
    /// The side of a tile, in pixels.
    pub tile: u32,
    /// A model's class number for every sample, to be marked as right or wrong.
    pub predictions: Option<Vec<u64>>,
}

/// One picture of the sheet.
#[derive(Clone, Debug, Serialize)]
pub struct Tile {
    pub index: u64,
    pub key: String,
    pub label: Option<String>,
    /// Why it is blank.
    pub error: Option<String>,
}

pub struct Preview {
    pub png: Vec<u8>,
    /// Row by row.
    pub tiles: Vec<Tile>,
}

/// RGB pixels.
struct Sheet {
    levels: Vec<u8>,
    width: usize,
}

impl Sheet {
    fn at(&mut self, x: usize, y: usize) -> &mut [u8] {
        &mut self.levels[(y * self.width + x) * 3..]
    }

    /// As much of `text` as fits in `room` pixels.
    fn write(&mut self, text: &str, colour: Rgb888, x: usize, y: usize, room: usize) {
        let text: String = text.chars().filter(|letter| !letter.is_control()).take(room / 6).collect();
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
            self.at(point.x as usize, point.y as usize)[..3].copy_from_slice(&[
                colour.r(),
                colour.g(),
                colour.b(),
            ]);
        }
        Ok(())
    }
}

fn first_image(part: &Part) -> Option<&ImageCodec> {
    part.fields.codecs.iter().find_map(ImageCodec::of)
}

impl Preview {
    /// Shows the first image field of `data`, or else each sample's one image, over its label.
    pub fn of(data: &Dataset, options: &PreviewOptions, cancel: &Cancel) -> Result<Self> {
        let (count, side) = (options.count.min(data.len()), options.tile as usize);
        if !(1..=MOST_TILES).contains(&count) || !(16..=512).contains(&side) {
            return Err(ErrorKind::Argument
                .error(format!("a preview has 1 to {MOST_TILES} samples, in tiles of 16 to 512 pixels")));
        }
        if let Some(given) =
            options.predictions.as_ref().map(Vec::len).filter(|&given| given as u64 != data.len())
        {
            return Err(ErrorKind::Argument.error(format!(
                "there are {given} predictions for {} samples. Give one for each, or select those samples",
                data.len()
            )));
        }
        let pitch = side + GAP + LINE * (1 + usize::from(options.predictions.is_some()));
        let order = Permutation::new(data.len(), hash(&[options.seed]));
        let mut chosen: Vec<_> = (0..count).map(|at| order.get(at)).collect();
        chosen.sort_unstable();
        let columns = (1..).find(|columns| columns * columns >= chosen.len()).unwrap_or(1);
        let (width, height) = (columns * (side + GAP) + GAP, chosen.len().div_ceil(columns) * pitch + GAP);
        let (mut sheet, mut tiles) =
            (Sheet { levels: vec![BACKGROUND; width * height * 3], width }, Vec::new());

        let pictures = data.with_field(|part| {
            let own = first_image(part).map(|image| (image.member.clone(), image.pipeline.clone()));
            let (member, pipeline) = own.unwrap_or_default();
            Field::Image { member, pipeline }
        })?;
        let labels = data.with_field(|part| {
            let member = if part.shards.list[0].has(LABEL) { LABEL } else { part.fields.label_member() };
            Field::Bytes { member: member.into() }
        })?;
        let (mut first_error, mut decoder) = (None, Decoder::new(&ReadContext::new()?, cancel));
        for (at, index) in chosen.into_iter().enumerate() {
            let (draw, x, y) = (
                data.draw(index, options.seed),
                GAP + at % columns * (side + GAP),
                GAP + at / columns * pitch,
            );
            let mut decoded = |data: &Dataset| match decoder.decode_alone(data, draw) {
                Err(error) if !matches!(error.kind(), ErrorKind::Data | ErrorKind::MissingField) => {
                    Err(error)
                }
                batch => Ok(batch.map(|mut batch| batch.columns.remove(0))),
            };
            let label = match decoded(&labels)? {
                Ok(Column::Bytes(bytes)) => {
                    Some(named(String::from_utf8_lossy(&bytes[0]).trim(), &data.parts[draw.source]))
                }
                _ => None,
            };
            let error = match (decoded(&pictures)?, first_image(&pictures.parts[draw.source])) {
                (Ok(Column::Array(array)), Some(ImageCodec { pipeline, .. })) => {
                    paste(&array, pipeline, side, &mut sheet, x, y).err()
                }
                (outcome, _) => outcome.err(),
            };
            let key = String::from_utf8_lossy(&data.url_and_key(draw).1).into_owned();
            let mut write = |line: usize, text: &str, colour| {
                sheet.write(text, colour, x, y + side + 1 + line * LINE, side)
            };
            let guess = options
                .predictions
                .as_ref()
                .map(|all| named(&all[index as usize].to_string(), &data.parts[draw.source]));
            match (&guess, &label) {
                _ if error.is_some() => write(0, "bad sample", Rgb888::WHITE),
                (Some(guess), Some(label)) if guess == label => write(0, guess, RIGHT),
                (Some(guess), Some(label)) => {
                    write(0, guess, WRONG);
                    write(1, &format!("is {label}"), Rgb888::WHITE);
                }
                _ => write(0, guess.as_ref().or(label.as_ref()).unwrap_or(&key), Rgb888::WHITE),
            }
            tiles.push(Tile { index, key, label, error: error.as_ref().map(Error::to_string) });
            first_error = first_error.or(error);
        }
        if let Some(error) = first_error.filter(|_| tiles.iter().all(|tile| tile.error.is_some())) {
            return Err(error);
        }
        let png = encode_png(&sheet.levels, width, height)
            .map_err(|error| ErrorKind::Internal.error(error.to_string()))?;
        Ok(Self { png, tiles })
    }
}

/// With its class's name after it. The number is there for names that the font lacks.
fn named(label: &str, part: &Part) -> String {
    let name = label.parse().ok().and_then(|number: usize| part.shards.class_names().get(number));
    name.filter(|name| *name != label).map_or(label.into(), |name| format!("{label} {name}"))
}

/// Puts the one picture in `array`, with its normalisation undone, in the middle of the tile at `x`, `y`.
fn paste(
    array: &Array,
    pipeline: &Pipeline,
    side: usize,
    sheet: &mut Sheet,
    x: usize,
    y: usize,
) -> Result<()> {
    let (cell, planar) = (
        ArrayView { bytes: array.bytes(), dtype: array.dtype(), shape: Shape::default() },
        pipeline.layout == Layout::Chw,
    );
    let (channels, [height, width]) =
        (pipeline.channels(), [1, 2].map(|axis| array.shape()[axis + usize::from(planar)]));
    let undo: Vec<_> = (0..channels).map(|channel| pipeline.undo(channel)).collect();
    let values = (0..cell.count())
        .map(|at| undo[if planar { at / (width * height) } else { at % channels }](cell.get(at).to_f64()));
    // Values that are no levels are stretched over the greys.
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
        fit.run(Input::Levels { levels: &levels, width, height, planar }, 0, u64::MAX, &mut scratch);
    picture.map_err(|error| ErrorKind::Internal.error(error.to_string()))?.write(&mut tile);
    for (row, pixels) in (y + (side - down) / 2..).zip(tile.chunks_exact(across * 3)) {
        sheet.at(x + (side - across) / 2, row)[..pixels.len()].copy_from_slice(pixels);
    }
    Ok(())
}
