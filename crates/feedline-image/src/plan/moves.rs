//! Lists how a picture's pixels were moved, so that its boxes, keypoints and masks can be moved alike.

use crate::geometry::{Rect, Size};
use crate::kernels::border::PaddingMode;
use crate::kernels::warp::Warp;

/// One move, in the coordinates that the picture has after all earlier ones.
#[derive(Clone, Copy)]
pub(crate) enum Move {
    Crop(Rect),
    /// Moves nothing, but drops the boxes whose centres lie outside the rectangle.
    KeepCentres(Rect),
    Resize(Size),
    /// The left, top, right and bottom widths of a border.
    Pad([usize; 4], PaddingMode),
    Flip {
        is_vertical: bool,
    },
    Warp(Warp),
}

/// All the moves of one picture, from its stored size on.
#[derive(Clone, Default)]
pub struct Moves {
    pub(super) source: Size,
    pub(super) list: Vec<Move>,
}

/// Boxes as left, top, right and bottom edges.
#[derive(Clone, Copy, Default)]
pub struct Boxes<'a> {
    pub edges: &'a [[f64; 4]],
    /// The width and the height that the picture has in the boxes' units. By default those are its pixels.
    pub frame: Option<[f64; 2]>,
}

fn sides(size: Size) -> [f64; 2] {
    [size.width as f64, size.height as f64]
}

fn corner(rect: Rect) -> [f64; 2] {
    [rect.x as f64, rect.y as f64]
}

impl Move {
    fn size_after(self, before: Size) -> Size {
        match self {
            Self::Crop(Rect { size, .. }) | Self::Resize(size) | Self::Warp(Warp { size, .. }) => size,
            Self::Pad(widths, _) => before.padded(widths),
            Self::KeepCentres(_) | Self::Flip { .. } => before,
        }
    }

    /// Where `point` of a picture of size `before` goes.
    fn point(self, point: [f64; 2], before: Size) -> [f64; 2] {
        if let Self::Warp(warp) = self {
            return warp.target_of(point);
        }
        std::array::from_fn(|axis| match self {
            Self::Crop(rect) => point[axis] - corner(rect)[axis],
            Self::Resize(size) => point[axis] * sides(size)[axis] / sides(before)[axis],
            Self::Pad(widths, _) => point[axis] + widths[axis] as f64,
            Self::Flip { is_vertical } if axis == usize::from(is_vertical) => {
                sides(before)[axis] - point[axis]
            }
            _ => point[axis],
        })
    }
}

/// Whether the centre of a box lies inside `rect`.
pub(crate) fn is_centred_in(edges: [f64; 4], rect: Rect) -> bool {
    (0..2).all(|axis| {
        let from_corner = (edges[axis] + edges[axis + 2]) / 2.0 - corner(rect)[axis];
        0.0 < from_corner && from_corner < sides(rect.size)[axis]
    })
}

/// The smallest box around `corners`, cut off at the picture's edges. `None` if nothing is left of it.
fn bounds(corners: [[f64; 2]; 4], picture: Size) -> Option<[f64; 4]> {
    let edges: [f64; 4] = std::array::from_fn(|edge| {
        let (axis, pick) = (edge % 2, [f64::min, f64::max][edge / 2]);
        corners
            .iter()
            .fold(f64::NAN, |so_far, corner| pick(so_far, corner[axis]))
            .clamp(0.0, sides(picture)[axis])
    });
    (edges[0] < edges[2] && edges[1] < edges[3]).then_some(edges)
}

fn corners([left, top, right, bottom]: [f64; 4]) -> [[f64; 2]; 4] {
    [[left, top], [right, top], [right, bottom], [left, bottom]]
}

impl Moves {
    /// The picture's width and height before the moves.
    pub fn source(&self) -> [usize; 2] {
        [self.source.width, self.source.height]
    }

    /// The picture's width and height after them.
    pub fn result(&self) -> [usize; 2] {
        let size = self.list.iter().fold(self.source, |size, one| one.size_after(size));
        [size.width, size.height]
    }

    /// Whether the result is a mirror image, in which left and right hands have changed places.
    pub fn is_mirrored(&self) -> bool {
        self.list.iter().filter(|one| matches!(one, Move::Flip { .. })).count() % 2 == 1
    }

    fn in_pixels(&self, point: [f64; 2], frame: Option<[f64; 2]>) -> [f64; 2] {
        frame.map_or(point, |frame| [0, 1].map(|axis| point[axis] * (sides(self.source)[axis] / frame[axis])))
    }

    /// Each move, with the picture's size before it.
    fn with_sizes(&self) -> impl Iterator<Item = (Move, Size)> {
        self.list
            .iter()
            .scan(self.source, |size, &one| Some((one, std::mem::replace(size, one.size_after(*size)))))
    }

    /// Each of `boxes` in the result's pixels, or `None` if it is cropped away. A turned box is the upright one around it.
    pub fn boxes(&self, Boxes { edges, frame }: Boxes) -> impl Iterator<Item = Option<[f64; 4]>> {
        edges.iter().map(move |&edges| {
            let stored = bounds(corners(edges).map(|point| self.in_pixels(point, frame)), self.source)?;
            self.with_sizes().try_fold(stored, |edges, (one, size)| match one {
                Move::KeepCentres(rect) => is_centred_in(edges, rect).then_some(edges),
                _ => bounds(corners(edges).map(|point| one.point(point, size)), one.size_after(size)),
            })
        })
    }

    /// A keypoint in the result's pixels, and whether it stayed within the picture. `frame` is as for [`Boxes`].
    ///
    /// A flip takes it for a pixel's index, as torchvision does, so that 0 becomes the width less one.
    pub fn keypoint(&self, point: [f64; 2], frame: Option<[f64; 2]>) -> ([f64; 2], bool) {
        self.with_sizes().fold((self.in_pixels(point, frame), true), |(point, was_inside), (one, size)| {
            let (mut point, size) = (one.point(point, size), sides(one.size_after(size)));
            let is_inside = (0..2).all(|axis| -1.0 < point[axis] && point[axis] < size[axis]);
            if let Move::Flip { is_vertical } = one {
                point[usize::from(is_vertical)] -= 1.0;
            }
            (point, was_inside && (is_inside || !matches!(one, Move::Crop(_) | Move::Warp(_))))
        })
    }
}
