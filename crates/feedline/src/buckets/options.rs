//! The ways to choose buckets.

use feedline_image::Interpolation;
use serde::Deserialize;

/// Makes each global batch of samples that are alike, so that all ranks do like work.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub enum Buckets {
    Aspect(AspectBuckets),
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
