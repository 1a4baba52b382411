//! Folders of samples, labelled by subfolder or by a list. Globs and archives are read by the same rules.

mod archive;
mod groups;
mod open;
mod parallel;
mod samples;
mod speech;
mod split;

pub(crate) use archive::{find_in_archive, open_archive};
pub(crate) use open::{open, open_matches};
