//! The list of formats, and the search for a file's format in it.

use std::io::Read;

use feedline_core::{Cancel, ErrorKind, Result, option};
use feedline_store::{Location, Object, Store};

use crate::annotated::{CocoFormat, FolderLayout};
use crate::context::Context;
use crate::format::{FileRole, Format};
use crate::names::SPEECH;
use crate::options::OpenOptions;
use crate::selector::{Selector, read_text_files, read_token_files};
use crate::text::{TextFormat, Unit};
use crate::tokens::TokensFormat;
use crate::{cifar, idx, image, lines, list, mds, mindrecord, tar, tfrecord, zip};

/// Where several formats match, the earliest wins.
const BUILT_IN: &[&dyn Format] = &[
    &tar::TarFormat,
    &zip::ZipFormat,
    // These starts are surer signs than that of IDX, which the length of a record can look like.
    &mindrecord::MindRecordFormat,
    &tfrecord::TfRecordFormat,
    &mds::MdsFormat,
    &idx::IdxFormat,
    &cifar::CifarFormat,
    #[cfg(feature = "arrow")]
    &crate::parquet::ParquetFormat,
    #[cfg(feature = "arrow")]
    &crate::arrow::ArrowFormat,
    &image::ImageFormat,
    &CocoFormat,
    &list::ListFormat,
    &lines::JSON_LINES,
    &lines::CSV,
    &TokensFormat { goes_by_name: false },
    &TextFormat { unit: Unit::File, goes_by_name: false },
    &TextFormat { unit: Unit::Paragraph, goes_by_name: false },
    &TextFormat { unit: Unit::Line, goes_by_name: false },
];
/// Formats whose endings usually mean something else. If one is given or the fields call for it, it comes before the others.
const ON_REQUEST: [&dyn Format; 4] = [
    &TokensFormat { goes_by_name: true },
    &TextFormat { unit: Unit::File, goes_by_name: true },
    &TextFormat { unit: Unit::Paragraph, goes_by_name: true },
    &TextFormat { unit: Unit::Line, goes_by_name: true },
];
/// The bytes that [`Format::matches_start`] is given.
const START_BYTES: u64 = 512;

/// The caller's formats, and then the built-in ones. A format's position here is its *rank*.
pub(crate) struct Catalogue<'a> {
    pub formats: Vec<&'a dyn Format>,
    pub given: Option<Given>,
}

/// The `format` option.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Given {
    /// Every file is a sample, even one that holds others. An archive that is named is read as a folder. YOLO and
    /// VOC are folders too.
    Folder,
    Rank(usize),
}

impl<'a> Catalogue<'a> {
    pub fn new(options: &'a OpenOptions, selectors: &[Selector]) -> Result<Self> {
        let called_for = [("tokens", read_token_files(selectors)), ("text", read_text_files(selectors))];
        let name =
            options.format.as_deref().or(called_for.iter().find(|(_, is_so)| *is_so).map(|(name, _)| *name));
        let requested = ON_REQUEST
            .into_iter()
            .filter(|format| name.is_some_and(|name| name.eq_ignore_ascii_case(format.name())));
        let formats: Vec<_> = options
            .formats
            .iter()
            .map(|format| &**format)
            .chain(requested)
            .chain(BUILT_IN.iter().copied())
            .collect();
        let names: Vec<_> = formats
            .iter()
            .map(|format| format.name())
            .chain(["folder", SPEECH])
            .chain(FolderLayout::NAMES)
            .collect();
        let find = |wanted: &str| match names.iter().position(|name| name.eq_ignore_ascii_case(wanted)) {
            Some(rank) if rank < formats.len() => Ok(Given::Rank(rank)),
            Some(_) => Ok(Given::Folder),
            None => Err(ErrorKind::Argument
                .error(format!("{} must be one of {names:?}, not {wanted:?}", option("format")))),
        };
        Ok(Self { given: options.format.as_deref().map(find).transpose()?, formats })
    }

    pub fn rank_by_name(&self, path: &[u8]) -> Option<usize> {
        self.formats.iter().position(|format| format.matches_name(path))
    }

    /// The rank of the file called `name` in `folder`. A name with no ending may tell only together with its folder's.
    pub fn rank_in(&self, folder: &Location, name: &[u8]) -> Option<usize> {
        if name.contains(&b'.') {
            self.rank_by_name(name)
        } else {
            self.rank_by_name(folder.child(name).path())
        }
    }

    pub fn by_name(&self, path: &[u8]) -> Option<&'a dyn Format> {
        self.rank_by_name(path).map(|rank| self.formats[rank])
    }

    pub fn role(&self, path: &[u8]) -> Option<FileRole> {
        self.by_name(path).map(Format::role)
    }

    pub fn is_archive(&self, path: &[u8]) -> bool {
        self.by_name(path).is_some_and(Format::is_archive)
    }

    /// Whether `path` leads through a name such as `data.zip`.
    pub fn is_in_archive(&self, path: &[u8]) -> bool {
        (0..path.len()).any(|end| path[end] == b'/' && self.is_archive(&path[..end]))
    }

    /// The archive that a `location` such as `data.zip/train` lies in, if it exists, and the path inside it.
    pub fn archive_at(
        &self,
        store: &Store,
        location: &Location,
        cancel: &Cancel,
    ) -> Result<Option<(Object, String)>> {
        let path = location.path();
        let ends_archive =
            |&end: &usize| path.get(end).is_none_or(|&next| next == b'/') && self.is_archive(&path[..end]);
        let Some(end) = (0..=path.len()).find(ends_archive) else { return Ok(None) };
        let archive = store.find_all(&[location.truncated(end)], cancel)?.pop().flatten();
        Ok(archive.map(|archive| (archive, String::from_utf8_lossy(&path[end..]).trim_matches('/').into())))
    }

    /// The format of a file that is a source.
    pub fn rank(&self, context: &Context, object: &Object) -> Result<usize> {
        match (self.given, self.rank_by_name(object.location.path())) {
            (Some(Given::Rank(rank)), _) | (_, Some(rank)) => Ok(rank),
            _ => self.rank_by_start(context, object),
        }
    }

    /// Finds a file's format by its first bytes.
    ///
    /// A file that matches none goes to the first built-in format. Old tars have no magic number, and the scan of a
    /// file that is no tar ends in an error that lists the kinds of source.
    fn rank_by_start(&self, context: &Context, object: &Object) -> Result<usize> {
        let mut start = Vec::new();
        // A failed read is ignored here, since the format's own reader reports it better.
        context.stream(object, |stream| Ok(stream.take(START_BYTES).read_to_end(&mut start).is_ok()))?;
        let rank =
            self.formats.iter().position(|format| format.matches_start(object.location.path(), &start));
        Ok(rank.unwrap_or(self.formats.len() - BUILT_IN.len()))
    }
}
