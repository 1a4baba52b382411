//! What Parquet and Arrow files share: columns that are decoded to Arrow arrays, a span of rows at a time.

mod cell;
mod container;
mod members;
mod partitions;
mod spans;
mod value;

pub(crate) use container::{Columnar, DecodeSpan};
pub(crate) use members::{Members, Source};
pub(crate) use spans::Span;
