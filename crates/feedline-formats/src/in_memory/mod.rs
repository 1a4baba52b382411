//! Samples that need no fetching: columns in memory, and the items of a caller's sequence.

mod callback;
mod columns;

pub use callback::{load_item, of_sequence};
pub use columns::of_arrays;
pub(crate) use columns::of_columns;
