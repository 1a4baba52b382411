//! Joins rows into columns, and then transforms the batch as a whole.

mod assembly;
mod columns;
mod mixing;
mod pad;
mod transform;

pub(crate) use assembly::{Assembly, DecodedRow};
pub use mixing::{Mixing, MixingChoice};
pub use pad::PadToLongest;
pub use transform::BatchTransform;
