//! The arguments of the field for objects.

use feedline_formats::content::objects::BoxFormat;
use serde::{Deserialize, Serialize};

/// What [`Field::Objects`](crate::Field::Objects) gives for each sample, besides `boxes` and `labels`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ObjectsOptions {
    /// The index of the picture's field. With one picture it can be left out.
    pub image: Option<usize>,
    /// The format of the boxes that the field gives.
    pub box_format: BoxFormat,
    /// The format of the boxes in a JSON member. By default `bbox` has COCO's, and `boxes` has torchvision's.
    pub stored_format: Option<BoxFormat>,
    /// Also give `masks`, a uint8 plane of the output's size for each object.
    pub masks: bool,
    /// Also give `keypoints`, as x, y and visibility.
    pub keypoints: bool,
    /// For each keypoint, the one whose place it takes in a mirror image. By default the data says.
    pub flip_idx: Option<Vec<usize>>,
    /// Is added to every label.
    pub label_offset: i64,
    /// An object is dropped if a side of its box is shorter than so many of the output's pixels.
    pub min_size: f64,
    /// Leave out COCO's crowds.
    pub drops_crowds: bool,
    /// Leave out the objects that VOC marks as difficult.
    pub drops_difficult: bool,
}
