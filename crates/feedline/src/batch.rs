//! What a loader hands out.

use feedline_core::{Column, Error};
use feedline_order::Draw;
use serde::Serialize;

/// A bad sample that a stand-in replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    pub url: String,
    pub key: String,
    pub error: String,
    /// Where it was first met.
    pub epoch: u64,
    pub step: u64,
}

/// Where a row came from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub slot: u64,
    pub draw: Draw,
    /// For padding and stand-ins, which attempt at the slot's filler this is.
    pub attempt: Option<u64>,
}

#[non_exhaustive]
pub struct Batch {
    /// In the order of the dataset's fields.
    pub columns: Vec<Column>,
    pub epoch: u64,
    pub step: u64,
    pub(crate) origins: Vec<Origin>,
    pub(crate) skipped: Vec<(Draw, Skipped)>,
    pub(crate) warnings: Vec<String>,
    pub(crate) mismatch: Option<Error>,
}

impl Batch {
    pub fn rows(&self) -> usize {
        self.origins.len()
    }

    /// For each row, which dataset of a mix it came from.
    pub fn sources(&self) -> Vec<usize> {
        self.origins.iter().map(|origin| origin.draw.source).collect()
    }

    /// For each row, the seed of its random choices.
    pub fn seeds(&self) -> Vec<u64> {
        self.origins.iter().map(|origin| origin.draw.seed).collect()
    }

    /// Rows that are padding.
    pub fn padding(&self) -> usize {
        self.origins.iter().filter(|origin| origin.attempt.is_some()).count() - self.skipped.len()
    }

    /// The error for rows of different shapes, which stands unless a later stage skips the odd ones.
    #[doc(hidden)]
    pub fn mismatch(&self) -> Option<&Error> {
        self.mismatch.as_ref()
    }

    /// What may make the data differ from what was meant. Later batches may repeat a warning word for word.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The bad samples that have stand-ins in this batch.
    pub fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.skipped.iter().map(|(_, skipped)| skipped)
    }
}
