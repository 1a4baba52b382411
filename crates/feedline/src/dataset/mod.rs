//! Datasets: opening, selecting, splitting and mixing them.

mod definition;
mod description;
mod labels;
mod mix;
mod open;
mod part;
mod selection;
mod split;

pub use definition::Dataset;
pub use open::InMemory;
pub(crate) use part::Part;
pub use split::SplitBy;
