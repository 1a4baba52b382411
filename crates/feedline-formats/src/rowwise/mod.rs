//! What MindRecord, TFRecord and MDS share: each stores a row as one or two runs of bytes, which hold its cells.

mod cell;
mod container;
mod layout;
mod open;

pub(crate) use cell::Cell;
pub(crate) use container::Rows;
pub(crate) use layout::{Column, Layout};
pub(crate) use open::open_rows;
