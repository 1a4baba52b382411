//! The trait through which the caller's own code supplies samples.

use feedline_core::Result;

use crate::values::Values;

/// A dataset whose samples the caller's own code gives, one at a time.
///
/// It is called only on a thread that has asked for a batch or a sample, and never on the engine's own.
pub trait Sequence: Send + Sync {
    /// The number of samples.
    fn samples(&self) -> u64;

    /// The members of one sample, by name. Each has one row. An error of kind `Data` marks a bad sample.
    fn item(&self, index: u64) -> Result<Vec<(String, Values)>>;

    /// [`Self::item`], with the seed of the sample's random choices if a loader has drawn it.
    #[doc(hidden)]
    fn seeded_item(&self, index: u64, _seed: Option<u64>) -> Result<Vec<(String, Values)>> {
        self.item(index)
    }
}
