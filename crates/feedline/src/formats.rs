//! Formats open sources as containers of samples. Implement [`Format`] and [`Container`] to add one.

pub use feedline_formats::content::{ArrayView, Content, Shape};
pub use feedline_formats::{Container, Context, Format, Member, Record, Shard, Unit};
pub use feedline_store::{Location, Object};
