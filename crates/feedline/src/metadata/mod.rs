//! Reads what is known about the samples without decoding them, and makes other datasets with it.

mod cells;
mod classes;
mod column;
mod join;
mod join_cache;
mod join_rows;
mod refield;
mod resample;
mod scan;
mod table_labels;

pub use column::ColumnOptions;
pub use resample::Weights;
pub(crate) use scan::{Measure, read_measures, read_numbers, stored_identity};
