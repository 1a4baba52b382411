//! Decodes a region of a progressive JPEG.
//!
//! Such a file sends its coefficients in several scans. Each scan holds a band of frequencies, and either
//! their high bits (a first scan) or one more bit of each (a refinement).

mod decoder;
mod first;
mod reader;
mod refine;
mod script;
mod strip;

pub(crate) use decoder::ProgressiveDecoder;
pub(crate) use script::Script;
