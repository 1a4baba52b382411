//! Saves and loads training checkpoints on any store, and converts weights between frameworks.
//!
//! A [`Run`] is a folder of checkpoints, each of which is there whole or not at all. [`Checkpoints`] saves to a run in
//! the background.

mod background;
mod checksums;
mod convert;
mod envelope;
mod manifest;
mod memory;
mod mindspore;
mod pieces;
mod region;
mod retention;
mod run;
mod tensor;
mod tensor_file;
mod weights;

pub use background::Checkpoints;
pub use checksums::Checksums;
pub use convert::{Conversion, Names, convert_names};
pub use manifest::{Metrics, Mode, Summary};
pub use region::Region;
pub use retention::Retention;
pub use run::{ForeignCheckpoint, Loaded, RankSnapshot, Run, Shard, Snapshot, Wanted, Which};
pub use tensor::Tensor;
pub use weights::Weights;
