//! Chooses the samples of a preview, decodes them, and lays them out as captioned tiles.

use embedded_graphics::pixelcolor::{Rgb888, RgbColor};
use feedline_core::{Cancel, Column, Error, ErrorKind, Result};
use feedline_formats::LABEL;
use feedline_formats::content::objects::BoxFormat;
use feedline_image::{Pipeline, Sample, encode_png};
use feedline_order::{Permutation, hash};
use serde::Serialize;

use super::media::{draw_clip, draw_spectrogram, media_field};
use super::overlay::{draw_class_map, draw_objects};
use super::sheet::{Sheet, paste};
use crate::dataset::{Dataset, Part};
use crate::engine::decode::Decoder;
use crate::fields::catalogue::Field;
use crate::fields::objects::ObjectsOptions;
use crate::read::ReadContext;

const GAP: usize = 4;
const LINE_HEIGHT: usize = 15;
const CORRECT_COLOUR: Rgb888 = Rgb888::new(96, 224, 96);
const WRONG_COLOUR: Rgb888 = Rgb888::new(255, 96, 96);
const BACKGROUND: u8 = 32;
const MAX_TILES: u64 = 1024;

#[derive(Clone, Debug)]
pub struct PreviewOptions {
    pub count: u64,
    /// The seed that chooses the samples and their augmentation.
    pub seed: u64,
    /// The side of a tile, in pixels.
    pub tile: u32,
    /// A model's predicted class for every sample of the dataset. Each tile is marked as right or wrong.
    pub predictions: Option<Vec<u64>>,
}

/// One sample on the sheet.
#[derive(Clone, Debug, Serialize)]
pub struct Tile {
    pub index: u64,
    pub key: String,
    pub label: Option<String>,
    /// The reason that the tile is blank, if the sample is bad.
    pub error: Option<String>,
}

pub struct Preview {
    pub png: Vec<u8>,
    /// The tiles, row by row.
    pub tiles: Vec<Tile>,
}

/// The first image field of `part`, and then the fields that follow it. An annotated source shows its objects unasked.
fn shown_fields(part: &Part) -> Vec<Field> {
    if let Some(field) = media_field(part) {
        return vec![field];
    }
    let fields = &part.fields.fields;
    let first = fields.iter().position(|field| matches!(field, Field::Image { .. }));
    let follows = |image: Option<usize>| image.is_none() || image == first;
    let mut shown = vec![
        first.map_or(Field::Image { member: None, pipeline: Pipeline::default() }, |at| fields[at].clone()),
    ];
    shown.extend(fields.iter().filter_map(|field| match field.clone() {
        Field::Mask { member, image, fill, .. } if follows(image) => {
            Some(Field::Mask { member, image: None, fill, dtype: Sample::Int64 })
        }
        Field::Objects { member, mut options } if follows(options.image) => {
            (options.image, options.box_format, options.label_offset) = (None, BoxFormat::Xyxy, 0);
            Some(Field::Objects { member, options })
        }
        _ => None,
    }));
    if shown.len() == 1
        && part.opened.list.iter().all(|shard| shard.is_annotated() && !shard.classes.is_empty())
    {
        shown.push(Field::Objects { member: None, options: ObjectsOptions::default() });
    }
    shown
}

/// Draws the `columns` that the [`shown_fields`] of `part` gave, in the tile of `side` pixels at `x`, `y`.
fn draw_tile(
    sheet: &mut Sheet,
    part: &Part,
    columns: &[Column],
    side: usize,
    [x, y]: [usize; 2],
) -> Result<()> {
    let array = |at: usize| match &columns[at] {
        Column::Array(array) => Some(array),
        Column::Unstacked(rows) => rows.first(),
        _ => None,
    };
    let (picture, pipeline) = match (array(0), &part.fields.fields[0]) {
        (Some(picture), Field::Image { pipeline, .. }) => (picture, pipeline),
        (Some(clip), Field::Video { pipeline, .. }) => return draw_clip(sheet, clip, pipeline, side, [x, y]),
        (Some(spectrogram), _) => return draw_spectrogram(sheet, spectrogram, side, [x, y]),
        (None, _) => return Ok(()),
    };
    let placement = paste(picture, pipeline, side, sheet, x, y)?;
    let name =
        |label: i64| part.shards.class_names().get(label as usize).cloned().unwrap_or(label.to_string());
    for (at, field) in part.fields.fields.iter().enumerate() {
        match (field, &columns[at], array(at)) {
            (Field::Mask { fill, .. }, _, Some(map)) => draw_class_map(sheet, &placement, map, *fill),
            (_, Column::Named(rows), _) => draw_objects(sheet, &placement, &rows[0], name),
            _ => {}
        }
    }
    Ok(())
}

impl Preview {
    /// Draws the first image field of `data`, or else each sample's only image, with its objects and masks, and its label below.
    pub fn of(data: &Dataset, options: &PreviewOptions, cancel: &Cancel) -> Result<Self> {
        let (count, side) = (options.count.min(data.len()), options.tile as usize);
        if !(1..=MAX_TILES).contains(&count) || !(16..=512).contains(&side) {
            return Err(ErrorKind::Argument
                .error(format!("a preview has 1 to {MAX_TILES} samples, in tiles of 16 to 512 pixels")));
        }
        if let Some(given) = options.predictions.as_ref().map(Vec::len)
            && given as u64 != data.len()
        {
            return Err(ErrorKind::Argument.error(format!(
                "there are {given} predictions for {} samples. Give one for each, or select those samples",
                data.len()
            )));
        }
        let row_height = side + GAP + LINE_HEIGHT * (1 + usize::from(options.predictions.is_some()));
        let order = Permutation::new(data.len(), hash(&[options.seed]));
        let mut chosen: Vec<_> = (0..count).map(|at| order.get(at)).collect();
        chosen.sort_unstable();
        let columns = (1..).find(|columns| columns * columns >= chosen.len()).unwrap_or(1);
        let (width, height) =
            (columns * (side + GAP) + GAP, chosen.len().div_ceil(columns) * row_height + GAP);
        let mut sheet = Sheet { levels: vec![BACKGROUND; width * height * 3], width };
        let mut tiles = Vec::new();

        let pictures = data.with_own_fields(shown_fields)?;
        let labels = data.with_field(|part| {
            let member = if part.shards.list[0].has(LABEL) { LABEL } else { part.fields.label_member() };
            Field::Bytes { member: member.into() }
        })?;
        let (mut first_error, mut decoder) = (None, Decoder::new(&ReadContext::new()?, cancel));
        for (at, index) in chosen.into_iter().enumerate() {
            let draw = data.draw(index, options.seed);
            let part = &data.parts[draw.source];
            let (x, y) = (GAP + at % columns * (side + GAP), GAP + at / columns * row_height);
            // The outer error stops the preview, and the inner one only blanks this tile.
            let mut decoded = |data: &Dataset| match decoder.decode_alone(data, draw) {
                Err(error) if !matches!(error.kind(), ErrorKind::Data | ErrorKind::MissingField) => {
                    Err(error)
                }
                batch => Ok(batch.map(|batch| batch.columns)),
            };
            let label = match decoded(&labels)?.as_deref() {
                Ok([Column::Bytes(bytes)]) => {
                    Some(with_class_name(String::from_utf8_lossy(&bytes[0]).trim(), part))
                }
                _ => None,
            };
            let shown = &pictures.parts[draw.source];
            let error = decoded(&pictures)?
                .and_then(|columns| draw_tile(&mut sheet, shown, &columns, side, [x, y]))
                .err();
            let key = String::from_utf8_lossy(&data.url_and_key(draw).1).into_owned();
            let mut write = |line: usize, text: &str, colour| {
                sheet.write(text, colour, x, y + side + 1 + line * LINE_HEIGHT, side)
            };
            let prediction = options
                .predictions
                .as_ref()
                .map(|all| with_class_name(&all[index as usize].to_string(), part));
            match (&prediction, &label) {
                _ if error.is_some() => write(0, "bad sample", Rgb888::WHITE),
                (Some(prediction), Some(label)) if prediction == label => {
                    write(0, prediction, CORRECT_COLOUR)
                }
                (Some(prediction), Some(label)) => {
                    write(0, prediction, WRONG_COLOUR);
                    write(1, &format!("is {label}"), Rgb888::WHITE);
                }
                _ => write(0, prediction.as_ref().or(label.as_ref()).unwrap_or(&key), Rgb888::WHITE),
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

/// Appends the class's name to a numeric `label`. The number stays, since the font may lack the name's letters.
fn with_class_name(label: &str, part: &Part) -> String {
    let name = label.parse().ok().and_then(|number: usize| part.shards.class_names().get(number));
    name.filter(|name| *name != label).map_or(label.into(), |name| format!("{label} {name}"))
}
