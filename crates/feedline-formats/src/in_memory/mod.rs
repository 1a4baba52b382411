//! Samples that need no fetching: columns in memory, and the items of a caller's sequence.

mod callback;
mod columns;

pub use callback::{from_sequence, item_shard};
pub use columns::from_arrays;
pub(crate) use columns::from_columns;
