//! The field for a clip of a video.

mod clip;
mod codec;
mod frames;

pub use clip::{Clip, ClipPlace};
pub(super) use codec::VideoCodec;
pub(crate) use frames::Timeline;
