//! The field for a picture's objects: their boxes, labels, masks and keypoints.

mod codec;
mod masks;
mod options;

pub(super) use codec::ObjectsCodec;
pub use options::ObjectsOptions;
