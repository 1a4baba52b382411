//! The files of a folder, a glob or an archive, before they are grouped into samples.

use std::ops::Range;

use feedline_core::{Error, ErrorKind, Result, option};
use feedline_store::Location;

use crate::context::Context;
use crate::encoding::DEFAULT_CHARSET;

pub(crate) struct FileTree<'a> {
    pub context: &'a Context<'a>,
    /// The folder that the files' paths start from.
    pub root: &'a Location,
    pub files: Vec<File>,
    pub rules: TreeRules,
    /// Reads one of the files whole, such as a label list.
    pub read: &'a (dyn Fn(&File) -> Result<Vec<u8>> + Sync),
}

impl FileTree<'_> {
    /// The text of a small file that describes the others.
    pub fn text(&self, file: &File) -> Result<String> {
        self.text_of(file, &(self.read)(file)?)
    }

    /// The same, from the `bytes` of `file`.
    pub fn text_of(&self, file: &File, bytes: &[u8]) -> Result<String> {
        let charset = self.context.charset.unwrap_or(DEFAULT_CHARSET);
        let problem =
            || format!("it is not {}. Save it as UTF-8, or give {}", charset.name(), option("encoding"));
        Ok(charset
            .decode(bytes)
            .ok_or_else(|| ErrorKind::Data.at(self.root.join(&file.path), problem()))?
            .into())
    }
}

/// A file that may become a member of a sample.
#[derive(Clone, Debug)]
pub(crate) struct File {
    pub path: Vec<u8>,
    pub size: u64,
    pub storage: Storage,
}

/// Where a file's bytes are.
#[derive(Clone, Debug)]
pub(crate) enum Storage {
    /// In a range of an archive. `detail` is for the archive's container, which gets it as the member's detail.
    Embedded { range: Range<u64>, detail: [u64; 3] },
    /// In a stored object of its own.
    Separate { version: String },
    /// The file cannot be read. The error is raised only if the file turns out to be needed.
    Unreadable(Box<Error>),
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
