//! The trait for work on a whole batch.

use std::fmt::Debug;
use std::panic::RefUnwindSafe;

use feedline_core::Result;

use crate::batch::Batch;

/// Changes a batch after it has been collated, on the decode thread that finished it.
///
/// List transforms in [`LoaderOptions::batch_transforms`](crate::LoaderOptions::batch_transforms). Several batches may
/// be transformed at once and in any order, so random choices must come from [`Batch::seeds`]. An error ends the pass.
pub trait BatchTransform: Debug + Send + Sync + RefUnwindSafe {
    fn apply(&self, batch: &mut Batch) -> Result<()>;
}
