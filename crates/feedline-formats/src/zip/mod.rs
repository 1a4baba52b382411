//! Zips, which are read in place, as if they were folders.

mod container;
mod directory;
mod format;

pub(crate) use container::Zip;
pub(crate) use format::ZipFormat;
