//! JSON Lines and CSV files whose rows are the samples themselves.

mod container;
mod csv_head;
pub(crate) mod csv_scan;
mod format;
pub(crate) mod json_scan;

pub(crate) use format::{CSV, JSON_LINES, table_format};
