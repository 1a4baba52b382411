//! The ways to choose buckets.

use feedline_image::Interpolation;
use serde::Deserialize;

/// Makes each global batch of samples that are alike, so that all ranks do like work.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub enum Buckets {
    Aspect(AspectBuckets),
    Length(LengthBuckets),
}

/// Puts each picture with the size whose aspect ratio is nearest to its own, and resizes and crops it to that.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct AspectBuckets {
    /// The index of the picture's field.
    pub field: usize,
    /// The height and the width of each bucket.
    pub sizes: Vec<[u32; 2]>,
    /// Crop at a random place, and not in the middle.
    pub random_crop: bool,
    pub interpolation: Interpolation,
}

impl AspectBuckets {
    pub fn new(field: usize, sizes: Vec<[u32; 2]>) -> Self {
        Self { field, sizes, random_crop: false, interpolation: Interpolation::Bilinear }
    }
}

/// Puts samples of like length together, so that a batch needs little padding.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct LengthBuckets {
    /// The index of the field whose length counts.
    pub field: usize,
    /// The most buckets.
    pub count: usize,
    /// The most tokens or seconds in a rank's batch, padding included. It takes the place of the loader's batch size.
    pub budget: Option<f64>,
}

impl LengthBuckets {
    pub fn new(field: usize) -> Self {
        Self { field, count: 20, budget: None }
    }
}
