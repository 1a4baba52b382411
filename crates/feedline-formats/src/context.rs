//! What a format may use while it opens a file.

use std::io::Read;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use feedline_core::{Cancel, Error, ErrorKind, IO_THREADS, Result, each_in_parallel, memory, progress};
use feedline_store::{Object, OpenFiles, Store, cache_folder};
use indicatif::ProgressBar;

use crate::encoding::Charset;
use crate::read::{BufferedReader, Compression, read_all};
use crate::selector::Selector;
use crate::splits::Split;

/// A format's access to storage while it opens a file, be that on a disk, in a bucket or on a web server.
pub struct Context<'a> {
    pub(crate) store: &'a Store,
    pub(crate) cancel: &'a Cancel,
    /// The members that the dataset's fields will read.
    pub(crate) selectors: &'a [Selector],
    /// The options of the same names.
    pub(crate) classes: Option<&'a [String]>,
    pub(crate) label: Option<&'a str>,
    pub(crate) one_hot: Option<&'a [String]>,
    pub(crate) columns: Option<&'a [String]>,
    pub(crate) root: Option<&'a str>,
    pub(crate) split: Option<Split<'a>>,
    /// The `format` option. If it is given, no format should guess at another.
    pub(crate) format: Option<&'a str>,
    /// Set once a label list or a CSV file has been read.
    pub(crate) has_read_list: AtomicBool,
    /// The `encoding` option.
    pub(crate) charset: Option<Charset>,
    /// Whether to ignore stored indexes, and to go on past a damaged source.
    pub(crate) afresh: bool,
    /// Whether a path names a file of samples, in any format.
    pub(crate) contains_samples: &'a (dyn Fn(&[u8]) -> bool + Sync),
    pub(crate) shows_progress: bool,
    /// Counts the files that have been listed or looked up.
    pub(crate) files_listed: ProgressBar,
    /// A warning that concerns no single source.
    pub(crate) warning: OnceLock<String>,
}

impl<'a> Context<'a> {
    /// A context with no options and no fields, for reading that goes on after a dataset has been opened.
    pub(crate) fn plain(store: &'a Store, cancel: &'a Cancel) -> Self {
        Self {
            store,
            cancel,
            selectors: &[],
            classes: None,
            label: None,
            one_hot: None,
            columns: None,
            root: None,
            split: None,
            format: None,
            has_read_list: false.into(),
            charset: None,
            afresh: false,
            contains_samples: &|_| false,
            shows_progress: false,
            files_listed: ProgressBar::hidden(),
            warning: OnceLock::new(),
        }
    }

    /// Reads the stored bytes in `range` of `object`.
    ///
    /// It is safe to pass offsets that were read from the file: a range that lies outside the object, or is too large
    /// for the memory, gives an error before anything is allocated.
    pub fn read_range(&self, object: &Object, range: Range<u64>) -> Result<Vec<u8>> {
        let Object { location, size, .. } = object;
        if range.start > range.end || range.end > *size {
            let problem = format!(
                "it is cut or damaged: bytes {range:?} are not within its {size} bytes. Copy it again"
            );
            return Err(ErrorKind::Data.at(location, problem));
        }
        let mut bytes = Vec::new();
        if !range.is_empty() {
            let out = memory::first_bytes(&mut bytes, (range.end - range.start) as usize)
                .map_err(|problem| ErrorKind::Storage.at(location, problem))?;
            self.store.read(object, range.start, out, &OpenFiles::default(), self.cancel)?;
        }
        Ok(bytes)
    }

    pub(crate) fn reader<'r>(&'r self, object: &'r Object) -> BufferedReader<'r> {
        BufferedReader::new(self.store, object, self.cancel)
    }

    /// Calls `work` with the content of `object`, which is decompressed if it is gzip, zstd, bzip2 or xz.
    pub(crate) fn stream<T>(
        &self,
        object: &Object,
        work: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let mut reader = self.reader(object);
        let Some(compression) = Compression::detect(&mut reader)? else { return work(&mut reader.stream()) };
        work(&mut compression.decoder(reader.stream()).map_err(|error| Error::io(&object.location, &error))?)
    }

    /// Reads all of `object`, decompressed if it is gzip, zstd, bzip2 or xz.
    pub(crate) fn read(&self, object: &Object) -> Result<Vec<u8>> {
        self.stream(object, |stream| read_all(object, stream))
    }

    /// Notes that `error` has kept an index or a table out of the cache.
    pub(crate) fn warn_of_cache(&self, error: &std::io::Error) {
        self.warning.get_or_init(|| {
            format!(
                "{}: indexes cannot be kept here ({error}), so every run will scan the shards again. \
                 Set FEEDLINE_CACHE to a writable folder",
                cache_folder().display()
            )
        });
    }

    /// Replaces the counter of files with a bar for work on `bytes`.
    pub(crate) fn progress_bar(&self, doing: &str, bytes: u64) -> ProgressBar {
        self.files_listed.finish_and_clear();
        progress::bytes(self.shows_progress && bytes > 0, doing, bytes)
    }

    /// Runs `work` on `items` in parallel, and returns a result for each.
    ///
    /// The first error stops all work. With [`Self::afresh`], an error in an item's own data is only that item's result.
    pub(crate) fn try_each<T: Sync, R: Send + Sync>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<Result<R>>> {
        let slots: Vec<_> = items.iter().map(|item| (item, OnceLock::new())).collect();
        each_in_parallel(&slots, IO_THREADS, self.cancel, |(item, slot)| match work(item) {
            Err(error) if !self.afresh || error.kind() != ErrorKind::Data => Err(error),
            result => {
                slot.get_or_init(|| result);
                Ok(())
            }
        })?;
        Ok(slots.into_iter().filter_map(|(_, slot)| slot.into_inner()).collect())
    }
}
