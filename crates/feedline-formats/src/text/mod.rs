//! A plain text file, as one document or as one for each line or paragraph.

mod cuts;
mod format;

pub(crate) use format::{TextFormat, Unit};
