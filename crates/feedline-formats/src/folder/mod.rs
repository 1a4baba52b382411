//! Folders of samples, labelled by subfolder or by a list. Globs and archives are read by the same rules.

mod groups;
mod open;
mod samples;

pub(crate) use open::{open, open_matches};
pub(crate) use samples::find_samples;
