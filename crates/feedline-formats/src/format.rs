//! The trait through which a file format is recognised and opened.

use feedline_core::{Error, ErrorKind, Result, option, printable};
use feedline_store::{Location, Object};

use crate::context::Context;
use crate::files::Archive;
use crate::shard::Shard;

/// A file format: how to recognise its files, and how to open one as a [`Shard`].
///
/// To add a format, put it in [`OpenOptions::formats`](crate::OpenOptions::formats).
pub trait Format: Send + Sync {
    /// A short, lower-case name such as `tar`, for [`Shard::new`].
    fn name(&self) -> &'static str;

    /// Whether a file's path, or its key in a bucket, marks it as one of this format's.
    ///
    /// The files of a folder or a glob are chosen by this alone. It runs for each of them, so it should be quick.
    fn matches_name(&self, path: &[u8]) -> bool;

    /// Whether a file is one of this format's, judging by its `start`. It is asked if no format matches the name.
    ///
    /// `start` is the first 512 bytes or fewer, after decompression if the file is compressed.
    fn matches_start(&self, _path: &[u8], _start: &[u8]) -> bool {
        false
    }

    /// Reads just enough of `object`, such as its table of contents, to know where each sample lies.
    ///
    /// Several files are opened at once, on different threads. Report damage with [`ErrorKind::Data`].
    fn open(&self, context: &Context, object: &Object) -> Result<Shard>;

    /// Opens all of a dataset's files in this format, for a format whose files share locks or a progress bar.
    #[doc(hidden)]
    fn open_many(&self, context: &Context, objects: &[&Object]) -> Result<Vec<Result<Shard>>> {
        context.try_each(objects, |object| self.open(context, object))
    }

    /// Whether [`Self::open_archive`] works.
    #[doc(hidden)]
    fn is_archive(&self) -> bool {
        false
    }

    /// Lists the files that are packed in `object`.
    #[doc(hidden)]
    fn open_archive<'a>(&self, _context: &'a Context, object: &'a Object) -> Result<Archive<'a>> {
        let problem =
            format!("a {} file has no folder inside it. Name the file alone, with no format", self.name());
        Err(ErrorKind::Argument.at(&object.location, problem))
    }

    #[doc(hidden)]
    fn role(&self) -> FileRole {
        FileRole::Shard
    }

    /// Removes the files of a folder or a glob that are only copies of others.
    #[doc(hidden)]
    fn remove_copies(&self, _files: &mut Vec<Object>) {}

    /// Fails if this format's `files` in `folder` belong to several splits, which must not be read as one.
    #[doc(hidden)]
    fn check_one_split(&self, _folder: &Location, _files: &[Object]) -> Result<()> {
        Ok(())
    }

    /// The files that may be read along with `file`, such as its labels. They are not opened as sources themselves.
    #[doc(hidden)]
    fn companions(&self, _file: &Location) -> Vec<Location> {
        Vec::new()
    }
}

/// What a format's files are to a dataset, which decides the files that are read from a folder or a glob.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileRole {
    /// One of any number of shards. They are the first choice among a folder's files.
    Shard,
    /// A shard of rows. Beside images, or where a field names its ending, it is only a file of a folder.
    Table,
    /// All or part of a split, under a conventional name. A folder often holds the other splits too.
    Split,
    /// A packed folder. Beside other data, it is taken for what that data was unpacked from.
    Archive,
    /// A list of samples whose files lie elsewhere.
    List,
    /// A single sample.
    Sample,
}

impl FileRole {
    pub(crate) fn contains_samples(self) -> bool {
        !matches!(self, Self::List | Self::Sample)
    }
}

/// The error of [`Format::check_one_split`]. It suggests `glob`, or else the training split's file.
pub(crate) fn several_splits(folder: &Location, files: &[&Object], glob: Option<&str>) -> Error {
    let names: Vec<_> = files.iter().map(|file| printable(file.location.name())).collect();
    let training = names.iter().find(|name| name.starts_with("train")).unwrap_or(&names[0]);
    let example = folder.join(glob.unwrap_or(training).as_bytes());
    let problem = format!(
        "it holds several parts of the data: {names:?}. Name one, such as {example}, or give {}",
        option("split")
    );
    ErrorKind::Argument.at(folder, problem)
}
