//! Chooses each picture's bucket by its aspect ratio, and fits it to that bucket's size.

use std::sync::Arc;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_formats::content::Content;
use feedline_image::Transform;

use super::options::AspectBuckets;
use crate::dataset::Part;
use crate::fields::image::{ImageCodec, measure_picture};
use crate::metadata::{Measure, read_measures, read_numbers};

impl AspectBuckets {
    fn picture<'a>(&self, part: &'a Part) -> Result<&'a ImageCodec> {
        let codec = part.fields.codecs.get(self.field).and_then(ImageCodec::of);
        let has_sizes = !self.sizes.is_empty() && !self.sizes.as_flattened().contains(&0);
        codec.filter(|_| has_sizes).ok_or_else(|| {
            ErrorKind::Argument
                .at("AspectBuckets", "it needs an Image field, and at least one height and width from 1 up")
        })
    }

    /// The width divided by the height of each picture, or NaN if it is damaged.
    fn ratios(&self, part: &Part, cancel: &Cancel) -> Result<Vec<f64>> {
        let pipeline = &self.picture(part)?.pipeline;
        if !pipeline.exif && part.shards.list.iter().all(|shard| shard.has("width") && shard.has("height")) {
            let (widths, heights) =
                (read_numbers(part, "width", cancel)?, read_numbers(part, "height", cancel)?);
            let ratios: Vec<_> = widths.iter().zip(heights).map(|(width, height)| width / height).collect();
            if ratios.iter().all(|ratio| ratio.is_normal() && *ratio > 0.0) {
                return Ok(ratios);
            }
        }
        let of = |content: Content| {
            measure_picture(content, pipeline).map(|[width, height]| width as f64 / height as f64)
        };
        let name = if pipeline.exif { "upright aspect ratio" } else { "aspect ratio" };
        read_measures(part, &part.fields.selectors[self.field], &Measure { name, of: &of }, cancel)
    }

    /// The bucket of each sample. A damaged picture goes into the first, to be reported or skipped in its turn.
    pub(super) fn assign(&self, part: &Part, cancel: &Cancel) -> Result<Vec<usize>> {
        let nearest = |ratio: f64| {
            let distance = |&bucket: &usize| {
                let own = f64::from(self.sizes[bucket][1]) / f64::from(self.sizes[bucket][0]);
                (own / ratio).max(ratio / own)
            };
            let buckets = (0..self.sizes.len()).filter(|_| !ratio.is_nan());
            buckets.min_by(|one, other| distance(one).total_cmp(&distance(other))).unwrap_or(0)
        };
        Ok(self.ratios(part, cancel)?.into_iter().map(nearest).collect())
    }

    /// Makes the picture of `part`, and any others of its view, come out at the size of `bucket`.
    pub(super) fn fit(&self, part: &mut Part, bucket: usize) -> Result<()> {
        let (view, size) = (self.picture(part)?.pipeline.view.clone(), self.sizes[bucket]);
        for (at, codec) in part.fields.codecs.iter_mut().enumerate() {
            let is_fitted =
                |image: &&ImageCodec| at == self.field || (view.is_some() && image.pipeline.view == view);
            if let Some(mut image) = ImageCodec::of(codec).filter(is_fitted).cloned() {
                let (is_random, interpolation) = (self.random_crop, self.interpolation);
                image.pipeline.end_geometry_with(Transform::Cover { size, is_random, interpolation });
                *codec = Arc::new(image);
            }
        }
        Ok(())
    }
}
