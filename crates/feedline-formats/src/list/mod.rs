//! Label lists: text files with a row for each sample, which gives the path of its file.

mod columns;
mod delimited;
mod format;
pub(crate) mod grid;
mod in_tree;
mod label_or_text;
pub(crate) mod labels;
mod layout;
pub(crate) mod rows;
pub(crate) mod samples;

pub(crate) use format::{ListFormat, open_paths};
pub(crate) use in_tree::{find_in_tree, read_in_tree};
