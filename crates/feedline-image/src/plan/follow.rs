//! Records a picture's crops so that another can follow them, as a mask follows its photo, at any stored size.
//!
//! Pictures of one size get the same crops from the same seed. Pictures of different sizes do not, so the
//! follower replays the crops of its leader in proportion.

use feedline_order::Rng;

use super::moves::Moves;
use crate::geometry::{Rect, Size};

/// What the transforms did to one picture, for another to follow.
#[derive(Clone, Default)]
pub struct Geometry {
    pub moves: Moves,
    pub(super) records: Vec<Record>,
}

/// A border followed by a crop.
#[derive(Clone, Copy)]
pub(crate) struct PaddedCrop {
    /// The border's left, top, right and bottom widths.
    pub sides: [usize; 4],
    /// The crop, in the coordinates of the padded picture.
    pub rect: Rect,
}

/// What one transform did, if that depends on the picture's size.
#[derive(Clone)]
pub(crate) struct Record {
    /// The picture's size before the transform.
    pub before: Size,
    pub(super) crop: PaddedCrop,
    /// The geometry generator after the transform. The number of draws that a crop takes depends on the size.
    pub(super) rng: Rng,
}

impl Record {
    /// The crop in proportion for a picture of `size`, and whether it needed no rounding to whole pixels.
    pub(super) fn scaled_to(&self, size: Size) -> (PaddedCrop, bool) {
        let mut is_exact = true;
        let mut scale = |[x, y]: [usize; 2]| {
            [(x * size.width, self.before.width), (y * size.height, self.before.height)].map(
                |(product, divisor)| {
                    is_exact &= product % divisor == 0;
                    (product + divisor / 2) / divisor
                },
            )
        };
        let PaddedCrop { sides: [left, top, right, bottom], rect: Rect { x, y, size: kept } } = self.crop;
        let ([left, top], [right, bottom]) = (scale([left, top]), scale([right, bottom]));
        let ([x0, y0], [x1, y1]) = (scale([x, y]), scale([x + kept.width, y + kept.height]));
        let x1 = x1.clamp(1, left + size.width + right);
        let y1 = y1.clamp(1, top + size.height + bottom);
        let (x, y) = (x0.min(x1 - 1), y0.min(y1 - 1));
        let rect = Rect { x, y, size: Size { width: x1 - x, height: y1 - y } };
        (PaddedCrop { sides: [left, top, right, bottom], rect }, is_exact)
    }
}

/// The evidence that a follower shows the same scene as its leader, from the strongest to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// The user has put both in one view.
    SameView,
    /// The follower is a mask or a depth map.
    Mask,
    /// The follower is grey, and so may be a mask.
    MaybeMask,
    /// The two may well be unrelated.
    Unknown,
}

/// What a follower does where its own crop would differ from its leader's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Policy {
    Follow,
    /// Keep the picture's own crop, and warn the user.
    Warn,
    /// Keep the picture's own crop.
    Ignore,
}

/// The picture to follow.
#[derive(Clone, Copy)]
pub struct Leader<'a> {
    pub geometry: &'a Geometry,
    pub relation: Relation,
}

impl Leader<'_> {
    /// The policy for a follower whose stored size is `source`.
    pub(super) fn policy(&self, source: Size, has_random_geometry: bool) -> Policy {
        let leader = self.geometry.moves.source;
        let has_same_aspect = source.has_aspect_of(leader);
        // A mask that lies a quarter turn from its picture lacks that picture's EXIF orientation.
        let is_turned = source == leader.transposed();
        match self.relation {
            Relation::SameView => Policy::Follow,
            Relation::Mask if has_same_aspect || !is_turned => Policy::Follow,
            Relation::MaybeMask if has_same_aspect => Policy::Follow,
            Relation::Unknown if has_same_aspect && has_random_geometry => Policy::Follow,
            Relation::MaybeMask | Relation::Unknown if !has_same_aspect && !has_random_geometry => {
                Policy::Ignore
            }
            _ => Policy::Warn,
        }
    }
}
