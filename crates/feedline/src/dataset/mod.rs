//! Datasets: opening, selecting, splitting and mixing them.

mod bitmap;
mod definition;
mod join;
mod labels;
mod mix;
mod open;
mod part;
mod resampled;
mod selection;
mod split;
mod split_masks;

pub use definition::Dataset;
pub use join::{JoinOptions, Missing};
pub(crate) use mix::check_epoch_size;
pub use open::InMemory;
pub(crate) use part::{Join, Packed, Part};
pub(crate) use selection::{MANY_SAMPLES, Selection};
pub use split::SplitBy;
