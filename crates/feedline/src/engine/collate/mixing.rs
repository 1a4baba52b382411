//! MixUp and CutMix, which blend each picture and its label with another of the batch.
//!
//! A row's partner is in the slot beside its own, and the draws depend on the step alone. So the result is the same
//! on every world size at which a rank's batch is even.

use std::ops::Range;

use feedline_core::{Array, Column, DType, ErrorKind, Result};
use feedline_formats::content::Number;
use feedline_image::{Layout, Sample, accelerated};
use feedline_order::{Rng, hash};
use half::{bf16, f16};
use serde::Deserialize;

use super::transform::BatchTransform;
use crate::batch::Batch;
use crate::dataset::Dataset;
use crate::fields::catalogue::Field;
use crate::fields::image::ImageCodec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Method {
    MixUp,
    CutMix,
    /// Only the labels' form changes.
    Neither,
}

/// One way to mix a batch.
#[derive(Clone, Debug, Deserialize)]
pub struct MixingChoice {
    method: Method,
    /// How often it is chosen, beside the others.
    weight: f64,
    /// Both parameters of the beta distribution of the share that a row keeps.
    alpha: f64,
    num_classes: Option<usize>,
    label_smoothing: f32,
    /// The index of the labels' field. By default it is the first that could hold classes.
    label: Option<usize>,
}

/// Mixes each batch in one of several ways.
#[derive(Debug)]
pub struct Mixing {
    choices: Vec<MixingChoice>,
    images: Vec<(usize, Layout)>,
    label: usize,
    /// Sets the draws apart from those of another `Mixing` in the same loader.
    position: u64,
}

fn wrong<T>(problem: impl std::fmt::Display) -> Result<T> {
    Err(ErrorKind::Argument.at("batch_transforms", problem))
}

impl Mixing {
    pub fn new(data: &Dataset, mut choices: Vec<MixingChoice>, position: u64) -> Result<Self> {
        let codecs = &data.fields().codecs;
        let pipelines =
            codecs.iter().enumerate().filter_map(|(at, codec)| Some((at, &ImageCodec::of(codec)?.pipeline)));
        let can_blend =
            |sample| matches!(sample, Sample::UInt8 | Sample::Float16 | Sample::BFloat16 | Sample::Float32);
        let is_annotation = |field: &Field| matches!(field, Field::Objects { .. } | Field::Mask { .. });
        if pipelines.clone().next().is_none()
            || data.fields().fields.iter().any(is_annotation)
            || pipelines.clone().any(|(_, pipeline)| {
                pipeline.mode.keeps_values() || pipeline.unstacked || !can_blend(pipeline.sample())
            })
        {
            return wrong(
                "MixUp and CutMix need stacked Image fields of uint8 or floats, and no mask or objects. Change the fields",
            );
        }
        let label = choices.iter().find_map(|choice| choice.label);
        let label = label.or(codecs.iter().position(|codec| codec.is_label() || codec.classes().is_some()));
        let Some(label) = label.filter(|&label| label < codecs.len()) else {
            return wrong(
                "MixUp and CutMix need the labels. Add an Int or a Tags field, or name the field as label",
            );
        };
        let classes = choices.iter().find_map(|choice| choice.num_classes);
        if codecs[label].is_label() && classes.is_none() {
            return wrong("MixUp and CutMix make rows of probabilities from class numbers. Give num_classes");
        }
        for choice in &mut choices {
            if choice.label.is_some_and(|own| own != label) || choice.num_classes.or(classes) != classes {
                return wrong("the choices differ in label or num_classes. Give all the same");
            }
            choice.num_classes = classes;
        }
        let images = pipelines.map(|(at, pipeline)| (at, pipeline.layout)).collect();
        Ok(Self { choices, images, label, position })
    }
}

impl BatchTransform for Mixing {
    fn apply(&self, batch: &mut Batch) -> Result<()> {
        let mut rng = Rng::new(hash(&[batch.seed, self.position]));
        let choice =
            &self.choices[rng.weighted(&self.choices.iter().map(|choice| choice.weight).collect::<Vec<_>>())];
        let (mut kept, centre) =
            (symmetric_beta(choice.alpha, &mut rng), [(); 2].map(|()| rng.between(0.0, 1.0)));
        // Padding and substitutes stay as they are, and so do their partners.
        let pairs = batch.origins.windows(2).enumerate().filter(|(_, two)| {
            two[0].slot ^ 1 == two[1].slot && two.iter().all(|origin| origin.attempt.is_none())
        });
        let firsts: Vec<_> = pairs.map(|(row, _)| row).filter(|_| choice.method != Method::Neither).collect();

        let side = (1.0 - kept).sqrt();
        // The first picture comes last, since its box decides the labels' shares.
        for &(field, layout) in self.images.iter().rev() {
            let Column::Array(images) = &mut batch.columns[field] else { continue };
            if choice.method == Method::CutMix {
                kept = swap_boxes(images, layout, &firsts, centre, side);
            } else {
                blend(images, &firsts, kept as f32);
            }
        }
        blend(choice.probabilities(&mut batch.columns[self.label])?, &firsts, kept as f32);
        Ok(())
    }
}

impl MixingChoice {
    /// Makes `column` a float32 row for each label. Class numbers are smoothed, and rows stay as they are.
    fn probabilities<'c>(&self, column: &'c mut Column) -> Result<&'c mut Array> {
        const NO_LABELS: &str =
            "the labels must be class numbers, or float32 rows. Name another field as label";
        let Column::Array(labels) = column else { return wrong(NO_LABELS) };
        match (labels.shape().len(), labels.dtype(), self.num_classes) {
            (2, DType::Float32, _) => {}
            (1, _, Some(classes)) => *labels = self.one_hot(labels, classes)?,
            _ => return wrong(NO_LABELS),
        }
        Ok(labels)
    }

    fn one_hot(&self, labels: &Array, classes: usize) -> Result<Array> {
        let mut rows = Array::zeros(DType::Float32, &[labels.shape()[0], classes])?;
        let values = rows.values_mut::<f32>().expect("they are float32");
        values.fill(self.label_smoothing / classes as f32);
        for (row, label) in
            values.chunks_exact_mut(classes).zip(labels.bytes().chunks_exact(labels.dtype().size()))
        {
            let label = Number::read(label, labels.dtype()).to_f64();
            match row.get_mut(label as usize).filter(|_| label >= 0.0 && label.fract() == 0.0) {
                Some(value) => *value += 1.0 - self.label_smoothing,
                None => {
                    return wrong(format!(
                        "a label is {label}, but num_classes is {classes}. Mend one of them"
                    ));
                }
            }
        }
        Ok(rows)
    }
}

/// A draw from Beta(`alpha`, `alpha`), by way of Bailey's polar method for Student's t with 2 `alpha` degrees of freedom.
fn symmetric_beta(alpha: f64, rng: &mut Rng) -> f64 {
    let radius = libm::expm1(-libm::log(1.0 - rng.between(0.0, 1.0)) / alpha);
    let cosine = libm::cos(rng.between(0.0, std::f64::consts::TAU));
    0.5 + 0.5 * cosine.signum() / (1.0 + 1.0 / (radius * cosine * cosine)).sqrt()
}

/// Calls `visit` with each row of `firsts` and the row after it.
#[inline(always)]
fn each_pair<T: bytemuck::Pod>(
    array: &mut Array,
    firsts: &[usize],
    mut visit: impl FnMut(&mut [T], &mut [T]),
) {
    let rows = array.shape()[0];
    let values: &mut [T] = bytemuck::cast_slice_mut(array.bytes_mut());
    let len = values.len() / rows;
    for &row in firsts {
        let (one, other) = values[row * len..][..2 * len].split_at_mut(len);
        visit(one, other);
    }
}

/// Leaves each row of a pair the share `kept` of itself, and gives it the rest of the other.
fn blend(array: &mut Array, firsts: &[usize], kept: f32) {
    fn blend_as<T: bytemuck::Pod + Into<f32>>(
        array: &mut Array,
        firsts: &[usize],
        kept: f32,
        store: impl Fn(f32) -> T,
    ) {
        each_pair::<T>(array, firsts, |ones, others| {
            accelerated(
                #[inline(always)]
                || {
                    for (one, other) in ones.iter_mut().zip(others) {
                        let (a, b): (f32, f32) = ((*one).into(), (*other).into());
                        (*one, *other) =
                            (store(a * kept + b * (1.0 - kept)), store(b * kept + a * (1.0 - kept)));
                    }
                },
            );
        });
    }
    match array.dtype() {
        DType::UInt8 => blend_as(array, firsts, kept, |level| (level + 0.5) as u8),
        DType::Float16 => blend_as(array, firsts, kept, f16::from_f32),
        DType::BFloat16 => blend_as(array, firsts, kept, bf16::from_f32),
        _ => blend_as(array, firsts, kept, |value| value),
    }
}

/// Swaps a box between the pictures of each pair, and returns the share of a picture that lies outside it.
///
/// The box's `centre` and `side` are shares of the picture's sides, and it is cut off at the edges.
fn swap_boxes(images: &mut Array, layout: Layout, firsts: &[usize], centre: [f64; 2], side: f64) -> f64 {
    let (shape, size) = (images.shape(), images.dtype().size());
    let (planes, height, width, pixel) = match layout {
        Layout::Hwc => (1, shape[1], shape[2], shape[3] * size),
        _ => (shape[1], shape[2], shape[3], size),
    };
    let span = |centre: f64, len: usize| -> Range<usize> {
        let (middle, half) = ((centre * len as f64) as usize, (0.5 * side * len as f64) as usize);
        middle.saturating_sub(half)..(middle + half).min(len)
    };
    let (across, down) = (span(centre[0], width), span(centre[1], height));
    each_pair::<u8>(images, firsts, |one, other| {
        for line in (0..planes).flat_map(|plane| down.clone().map(move |y| (plane * height + y) * width)) {
            let bytes = (line + across.start) * pixel..(line + across.end) * pixel;
            one[bytes.clone()].swap_with_slice(&mut other[bytes]);
        }
    });
    1.0 - (across.len() * down.len()) as f64 / (width * height) as f64
}
