//! IDX files, the format of MNIST and its relatives.

mod format;
pub(crate) mod parse;

pub(crate) use format::IdxFormat;
