//! Decodes and transforms sound, from a file's bytes to a row of a batch.
//!
//! An [`AudioPipeline`] reads a file's header, settles the crop, and decodes and resamples only what that needs. What
//! `symphonia` cannot decode goes to [`pyav`], as video does.

mod edit_list;
mod features;
mod file;
mod native;
mod pipeline;
pub mod pyav;
mod resample;
mod signal;
mod sound;
mod transform;

pub use edit_list::edited_span;
pub use features::Mel;
pub use file::MediaFile;
pub use pipeline::{AudioPipeline, Run, Scratch};
pub use signal::Signal;
pub use sound::{Header, Sound};
pub use transform::AudioTransform;
