//! Label lists: text files with a row for each sample, which gives the path of its file.

mod columns;
mod delimited;
mod doubts;
mod finder;
mod format;
pub(crate) mod grid;
mod headings;
mod in_tree;
mod json;
mod label_or_text;
pub(crate) mod labels;
mod layout;
mod lookup;
mod options;
mod or_table;
mod over_archive;
pub(crate) mod rows;
mod samples;

pub(crate) use finder::Finder;
pub(crate) use format::{ListFormat, finder_in_store, is_list_file, open_paths};
pub use headings::find_label_heading;
pub(crate) use in_tree::{HEAD_BYTES, find_in_tree, is_usual_list, mentions_image, read_in_tree};
pub(crate) use or_table::is_table;
pub(crate) use over_archive::{finder_in_archive, open_over_archive};
