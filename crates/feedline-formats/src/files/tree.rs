//! The files of a folder, a glob or an archive, before they are grouped into samples.

use feedline_core::Result;
use feedline_store::Location;

use super::file::File;
use crate::context::Context;

pub(crate) struct FileTree<'a> {
    pub context: &'a Context<'a>,
    /// The folder that the files' paths start from.
    pub root: &'a Location,
    pub files: Vec<File>,
    pub rules: TreeRules,
    /// Reads one of the files whole, such as a label list.
    pub read: &'a dyn Fn(&File) -> Result<Vec<u8>>,
}

/// The ways in which trees differ by where they come from.
#[derive(Clone, Copy)]
pub(crate) struct TreeRules {
    /// Whether a folder that holds all the samples is their class, rather than a wrapper.
    pub lone_folder_is_class: bool,
    /// Whether the user picked these very files. None is then a label list, or left out for lack of a class.
    pub is_selection: bool,
    /// Whether the `encoding` option may be meant for the files' names, rather than for a label list among them.
    pub has_encoded_names: bool,
    /// The advice for reading only some of the files, which a glob such as `/**/*.wav` completes.
    pub glob_advice: &'static str,
}
