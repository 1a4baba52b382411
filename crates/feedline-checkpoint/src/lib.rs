//! Checkpoints that are never seen half written, and weights that cross frameworks.

mod background;
mod checksums;
mod convert;
mod manifest;
mod memory;
mod mindspore;
mod retention;
mod run;
mod sealed;
mod tensor;
mod tensor_file;

pub use background::Checkpoints;
pub use checksums::Checksums;
pub use convert::{Conversion, Names, Weights, convert_names};
pub use manifest::{Metrics, Summary};
pub use retention::{Mode, Retention};
pub use run::{Foreign, Loaded, Run, Snapshot, Which};
pub use tensor::Tensor;
