//! Decodes and transforms images, from a file's bytes to a row of a batch.
//!
//! A [`Pipeline`] reads an image's header, makes every random choice, decodes only the pixels that
//! the result depends on, resizes them, and then flips, normalises and transposes in one pass.
//!
//! Each [`Transform`] has a file in `ops/`, which adds its work to a `plan/`. The plan fuses that work into
//! as few passes as possible, and runs the `kernels/` on the pixels that `codecs/` and `jpeg/` decode.

mod buffer;
mod canvas;
mod check;
mod codecs;
mod downscale;
mod error;
mod fallback;
mod geometry;
mod jpeg;
mod kernels;
mod mode;
mod op;
mod ops;
mod output;
#[cfg(test)]
mod output_tests;
mod pipeline;
mod pixel_format;
mod plan;
mod random;
mod run;
mod signature;
mod simd;
mod tolerance;
mod transform;

pub use codecs::{Input, encode_png, is_image};
pub use downscale::Downscale;
pub use error::ImageError;
pub use fallback::{set_pillow_command, size_of};
pub use geometry::{ResizeTo, has_same_aspect};
pub use jpeg::EntryPoints;
pub use kernels::border::{Padding, PaddingMode};
pub use kernels::resample::Interpolation;
pub use mode::{Layout, Mode, Sample};
pub use ops::policies::AutoAugmentPolicy;
pub use output::Picture;
pub use pipeline::Pipeline;
pub use pixel_format::Normalisation;
pub use plan::{Boxes, Geometry, Leader, Moves, Relation};
pub use run::{Run, Scratch, Sharing};
pub use signature::Signature;
pub use simd::accelerated;
pub use transform::Transform;
