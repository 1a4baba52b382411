//! Encoded bytes to a row of a batch.
//!
//! A [`Pipeline`] reads an image's header, settles every random choice, decodes only the pixels that
//! the result depends on, resizes them, and then flips, normalises and transposes in one pass.

mod decode;
mod error;
mod geometry;
mod jpeg;
mod output;
mod pipeline;
mod plan;
mod resize;
mod simd;
mod space;
mod transform;

pub use error::ImageError;
pub use pipeline::{Layout, Mode, Picture, Pipeline, Scratch};
pub use transform::{Interpolation, ResizeTo, Transform};
