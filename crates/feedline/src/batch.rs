//! What a loader hands out.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};

use feedline_core::{Column, Error};
use feedline_order::Draw;
use serde::Serialize;

use crate::read::Spares;

/// A bad sample that a substitute replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    pub url: String,
    pub key: String,
    pub error: String,
    /// The epoch and the step in which it was first met.
    pub epoch: u64,
    pub step: u64,
}

/// Where a row came from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    /// The row's index in the global batch.
    pub slot: u64,
    pub draw: Draw,
    /// For padding and substitutes, how many other substitutes were tried for this row and were bad.
    pub attempt: Option<u64>,
}

/// One rank's rows of one step.
#[non_exhaustive]
pub struct Batch {
    /// In the order of the dataset's fields.
    pub columns: Vec<Column>,
    pub epoch: u64,
    pub step: u64,
    /// For random choices that hold for the whole step.
    pub(crate) seed: u64,
    pub(crate) origins: Vec<Origin>,
    /// With buckets, the dataset of the mix that each part was cut from.
    pub(crate) part_origins: Option<Arc<[usize]>>,
    pub(crate) skipped: Vec<(Draw, Skipped)>,
    pub(crate) warnings: Vec<String>,
    pub(crate) mismatch: Option<Error>,
    pub(crate) spares: Weak<Spares>,
}

impl Batch {
    pub fn rows(&self) -> usize {
        self.origins.len()
    }

    /// For each row, which dataset of a mix it came from.
    pub fn sources(&self) -> Vec<usize> {
        let parts = self.origins.iter().map(|origin| origin.draw.source);
        parts.map(|part| self.part_origins.as_ref().map_or(part, |origins| origins[part])).collect()
    }

    /// For each row, the seed of its random choices.
    pub fn seeds(&self) -> Vec<u64> {
        self.origins.iter().map(|origin| origin.draw.seed).collect()
    }

    /// The number of rows that are padding.
    pub fn padding(&self) -> usize {
        self.origins.iter().filter(|origin| origin.attempt.is_some()).count() - self.skipped.len()
    }

    /// The error for dense rows of different shapes. It must be raised unless a later stage skips or reshapes the odd rows.
    #[doc(hidden)]
    pub fn mismatch(&self) -> Option<&Error> {
        self.mismatch.as_ref()
    }

    /// Gives the vectors of undecoded members back to the loader, which fills them again.
    #[doc(hidden)]
    pub fn recycle(&self, vectors: Vec<Vec<u8>>) {
        self.spares.upgrade().inspect(|spares| spares.put(vectors));
    }

    /// Reasons why the data may differ from what was meant. Later batches may repeat a warning word for word.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The bad samples that have substitutes in this batch.
    pub fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.skipped.iter().map(|(_, skipped)| skipped)
    }
}

// Programs may rely on these traits, which the boxed cause in `Error` would take away. `mismatch` never has a cause.
impl UnwindSafe for Batch {}
impl RefUnwindSafe for Batch {}
