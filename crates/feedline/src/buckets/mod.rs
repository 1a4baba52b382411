//! Sorts a dataset's samples into buckets, so that each batch can come from one.

mod aspect;
mod grouping;
mod length;
mod options;

pub(crate) use grouping::Grouping;
pub use options::{AspectBuckets, Buckets, LengthBuckets};
