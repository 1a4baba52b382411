//! What every kind of annotation is parsed into.

use serde::{Deserialize, Serialize};

use super::outline::Outline;

/// The meaning of a box's four numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BoxFormat {
    /// The left, top, right and bottom edges.
    #[default]
    Xyxy,
    /// The left and top edges, the width and the height.
    Xywh,
    /// The centre, the width and the height.
    Cxcywh,
}

impl BoxFormat {
    pub(super) fn to_edges(self, [a, b, c, d]: [f64; 4]) -> [f64; 4] {
        match self {
            Self::Xyxy => [a, b, c, d],
            Self::Xywh => [a, b, a + c, b + d],
            Self::Cxcywh => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
        }
    }

    #[doc(hidden)]
    pub fn numbers_of(self, edges @ [left, top, right, bottom]: [f64; 4]) -> [f64; 4] {
        match self {
            Self::Xyxy => edges,
            Self::Xywh => [left, top, right - left, bottom - top],
            Self::Cxcywh => [(left + right) / 2.0, (top + bottom) / 2.0, right - left, bottom - top],
        }
    }
}

#[derive(Default)]
pub struct Annotation {
    pub frame: Frame,
    pub objects: Vec<Object>,
    pub skeleton: Option<Skeleton>,
}

/// What an annotation's coordinates are measured in.
#[derive(Clone, Copy, Default)]
pub enum Frame {
    /// The pixels of the picture as it is stored.
    #[default]
    Stored,
    /// The pixels of a picture with this width and height.
    Sized([usize; 2]),
    /// Shares of the picture's sides.
    Unit,
}

impl Frame {
    /// A size that is missing or zero, as some tools write it, says nothing.
    pub(super) fn of(width: Option<f64>, height: Option<f64>) -> Self {
        let size = [width, height].map(|side| side.unwrap_or(0.0) as u32 as usize);
        if size.contains(&0) { Self::Stored } else { Self::Sized(size) }
    }

    /// The picture's width and height in the annotation's units, if the annotation tells.
    pub fn sides(self) -> Option<[f64; 2]> {
        match self {
            Self::Stored => None,
            Self::Sized(size) => Some(size.map(|side| side as f64)),
            Self::Unit => Some([1.0; 2]),
        }
    }
}

pub struct Object {
    pub label: Label,
    /// The left, top, right and bottom of its box.
    pub edges: [f64; 4],
    pub outline: Option<Outline>,
    /// Each has x, y and COCO's visibility: 0 if it is not marked, 1 if it is hidden, and 2 if it shows.
    pub keypoints: Vec<[f64; 3]>,
    pub is_crowd: bool,
    pub is_difficult: bool,
}

impl Object {
    pub(super) fn new(label: Label, edges: [f64; 4]) -> Self {
        Self { label, edges, outline: None, keypoints: Vec::new(), is_crowd: false, is_difficult: false }
    }
}

pub enum Label {
    Number(i64),
    Name(String),
}

/// What a dataset says about its objects' keypoints.
#[derive(Clone)]
pub struct Skeleton {
    pub points: usize,
    /// Whether a point is stored with its visibility.
    pub has_visibility: bool,
    /// For each point, the one whose place it takes in a mirror image.
    pub mirrored: Option<Vec<usize>>,
}

impl Skeleton {
    /// Fails unless `mirrored` has each of the `points` once.
    pub fn new(points: usize, has_visibility: bool, mirrored: Option<Vec<usize>>) -> Result<Self, String> {
        let mut sorted = mirrored.clone();
        sorted.iter_mut().for_each(|order| order.sort_unstable());
        match sorted.is_none_or(|order| order.into_iter().eq(0..points)) {
            true => Ok(Self { points, has_visibility, mirrored }),
            false => Err(format!("flip_idx must have each number below {points} once")),
        }
    }
}
