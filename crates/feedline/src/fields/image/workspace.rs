//! What the image fields of one thread share with each other, and with the fields that follow a picture.

use feedline_image::{Geometry, Moves};

use super::decode::PictureDecoder;
use super::views::Views;
use crate::fields::workspace::Workspace;

#[derive(Default)]
pub(super) struct ImageWorkspace {
    pub decoder: PictureDecoder,
    /// A picture on its way into or out of the image cache.
    pub shrunk: Vec<u8>,
    /// For each dataset of a mix, which fields follow which.
    pub views: Vec<Views>,
    /// For each image field, what it did to the current sample's picture, and that picture's stored width and height.
    pub geometries: Vec<(Geometry, [usize; 2])>,
}

/// The picture of the current sample, for a field that follows it.
pub(crate) struct Followed<'a> {
    pub moves: &'a Moves,
    /// The stored width and height. The moves start from a smaller size if the picture came from the image cache.
    pub stored: [usize; 2],
    pub decoder: &'a mut PictureDecoder,
}

impl<'a> Followed<'a> {
    /// The image field at `index` must have been decoded.
    pub fn of(workspace: &'a mut Workspace, index: usize) -> Self {
        let ImageWorkspace { decoder, geometries, .. } = workspace.get();
        let (geometry, stored) = &geometries[index];
        Self { moves: &geometry.moves, stored: *stored, decoder }
    }
}
