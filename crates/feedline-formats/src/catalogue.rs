//! The list of formats, and the search for a file's format in it.

use std::io::Read;
use std::sync::Arc;

use feedline_core::Result;
use feedline_store::Object;

use crate::context::Context;
use crate::format::{FileRole, Format};
use crate::{cifar, idx, image, list, tar, zip};

/// Where several formats match, the earliest wins.
const BUILT_IN: &[&dyn Format] = &[
    &tar::TarFormat,
    &zip::ZipFormat,
    &idx::IdxFormat,
    &cifar::CifarFormat,
    &image::ImageFormat,
    &list::ListFormat,
];
/// The bytes that [`Format::matches_start`] is given.
const START_BYTES: u64 = 512;

/// The caller's formats, and then the built-in ones. A format's position here is its *rank*.
pub(crate) struct Catalogue<'a> {
    pub formats: Vec<&'a dyn Format>,
}

impl<'a> Catalogue<'a> {
    pub fn new(added: &'a [Arc<dyn Format>]) -> Self {
        Self { formats: added.iter().map(Arc::as_ref).chain(BUILT_IN.iter().copied()).collect() }
    }

    pub fn rank_by_name(&self, path: &[u8]) -> Option<usize> {
        self.formats.iter().position(|format| format.matches_name(path))
    }

    pub fn by_name(&self, path: &[u8]) -> Option<&'a dyn Format> {
        self.rank_by_name(path).map(|rank| self.formats[rank])
    }

    pub fn role(&self, path: &[u8]) -> Option<FileRole> {
        self.by_name(path).map(Format::role)
    }

    /// Finds a file's format by its first bytes.
    ///
    /// A file that matches none goes to the first built-in format. Old tars have no magic number, and the scan of a
    /// file that is no tar ends in an error that lists the kinds of source.
    pub fn rank_by_start(&self, context: &Context, object: &Object) -> Result<usize> {
        let mut start = Vec::new();
        // A failed read is ignored here, since the format's own reader reports it better.
        context.stream(object, |stream| Ok(stream.take(START_BYTES).read_to_end(&mut start).is_ok()))?;
        let rank =
            self.formats.iter().position(|format| format.matches_start(object.location.path(), &start));
        Ok(rank.unwrap_or(self.formats.len() - BUILT_IN.len()))
    }
}
