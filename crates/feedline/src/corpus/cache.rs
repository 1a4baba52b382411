//! Keeps tokenised data in the cache folder.
//!
//! A folder there is named after the source's files, their versions and the tokenizer, so nothing stale is ever found.
//! Tokens that come from anything else are made anew each time, and their folder is named after themselves.

use std::fs;
use std::path::PathBuf;

use feedline_core::{Cancel, DType, Error, ErrorKind, Result, progress};
use feedline_formats::OpenOptions;
use feedline_formats::cache::FileLock;
use feedline_formats::tokens::{LABELS, part_name};
use feedline_store::{Location, StagedFile, StorageOptions, Store, cache_folder};
use indicatif::ProgressBar;
use tempfile::TempDir;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::files::TokenFiles;
use super::job::Tokenizing;
use crate::dataset::Dataset;
use crate::fields::catalogue::Field;
use crate::fields::tokens::{TokensCodec, TokensOptions};
use crate::metadata::stored_identity;

fn root() -> PathBuf {
    cache_folder().join("tokens-v1")
}

/// The documents of `files`, with a field for their ids and one for any labels.
fn open(
    files: &[Location],
    has_labels: bool,
    eos: Option<u32>,
    shows_progress: bool,
    cancel: &Cancel,
) -> Result<Dataset> {
    let members = [None].into_iter().chain(has_labels.then(|| Some(LABELS.into())));
    let fields = members
        .map(|member| Field::Tokens { member, options: TokensOptions { eos, ..TokensOptions::default() } });
    let mut options = OpenOptions::default();
    (options.progress, options.cancel) = (shows_progress, cancel.clone());
    Dataset::open_files(files, fields.collect(), &options)
}

/// Writes documents that the caller's own code has tokenised into the cache.
pub struct CorpusWriter {
    files: TokenFiles,
    bar: ProgressBar,
    store: Store,
    folder: TempDir,
}

impl CorpusWriter {
    /// A writer of `i32` ids and labels for the samples of `source`.
    pub fn new(source: &Dataset) -> Result<Self> {
        let part = source.only_part()?;
        let bar = progress::samples(part.shards.options.progress, "tokenising", part.len());
        Ok(Self { bar, ..Self::of(DType::Int32, true)? })
    }

    fn of(dtype: DType, has_labels: bool) -> Result<Self> {
        let folder = fs::create_dir_all(root()).and_then(|()| tempfile::tempdir_in(root()));
        let (folder, store) = (
            folder.map_err(|error| Error::io(root().display(), &error))?,
            Store::new(&StorageOptions::default()),
        );
        let mut files =
            TokenFiles::new(&store, Location::Local(folder.path().join(part_name(0, 1))), dtype, has_labels)?;
        files.hasher = Some(Xxh3::new());
        Ok(Self { files, bar: ProgressBar::hidden(), store, folder })
    }

    /// Appends documents of these `lengths`. There is a label for each id.
    pub fn write(&mut self, ids: &[u8], labels: &[u8], lengths: &[usize], cancel: &Cancel) -> Result<()> {
        self.bar.inc(lengths.len() as u64);
        self.files.write(ids, labels, lengths.iter().copied(), cancel)
    }

    /// The documents, with a field for their ids, and one for their labels if `has_labels`.
    pub fn finish(self, has_labels: bool, cancel: &Cancel) -> Result<Dataset> {
        open(&[self.commit(cancel)?], has_labels, None, true, cancel)
    }

    fn commit(self, cancel: &Cancel) -> Result<Location> {
        let path = root().join(format!("{:032x}", self.files.commit(&self.store, cancel)?.1));
        // If the folder is there already, it has the same tokens.
        fs::rename(self.folder.path(), &path)
            .or_else(|error| if path.is_dir() { Ok(()) } else { Err(Error::io(path.display(), &error)) })?;
        Ok(TokenFiles::last_of(&Location::Local(path.join(part_name(0, 1)))))
    }
}

impl Tokenizing {
    /// A hash of all that decides the tokens, if their source can tell when it changes.
    fn cache_key(&self) -> Option<u128> {
        let fields = &self.part().fields;
        let sources = fields
            .selectors
            .iter()
            .map(|selector| stored_identity(self.part(), selector, &Cancel::default()));
        let all = (sources.collect::<Option<Vec<_>>>()?, &fields.fields, self.files, self.skips_bad_samples);
        Some(xxh3_128(&serde_json::to_vec(&all).ok()?))
    }

    /// The tokenised documents, from the cache. Processes that lack the same files make them between them.
    pub(super) fn cached(&mut self, cancel: &Cancel) -> Result<Dataset> {
        if self.part().len() == 0 {
            return Err(ErrorKind::Argument
                .error("the dataset is empty. Give its split or selection at least one sample"));
        }
        let Some(key) = self.cache_key() else {
            let mut writer = CorpusWriter::of(self.dtype, self.has_labels())?;
            self.fill(&mut writer.files, 0..self.part().len(), cancel)?;
            return self.open(&[writer.commit(cancel)?], cancel);
        };
        let (path, store) = (root().join(format!("{key:032x}")), Store::new(&StorageOptions::default()));
        let (folder, mut left) = (Location::Local(path.clone()), (0..self.files).collect::<Vec<_>>());
        // First each process takes the files that no other is making, and then it waits for the rest.
        for waits in [false, true] {
            for file in std::mem::take(&mut left) {
                let (target, name) = (self.target(&folder, file), part_name(file, self.files));
                match FileLock::acquire(&path.join(name), waits, cancel)? {
                    None => left.push(file),
                    Some(_lock) if store.stat(&target, cancel).is_ok() => self.pass_over(file),
                    Some(_lock) => {
                        StagedFile::remove_leftovers(&[target]);
                        self.write(&store, &folder, file, cancel)?;
                    }
                }
            }
        }
        let files: Vec<_> = (0..self.files).map(|file| self.target(&folder, file)).collect();
        self.open(&files, cancel)
    }

    fn open(&self, files: &[Location], cancel: &Cancel) -> Result<Dataset> {
        let eos = TokensCodec::of(&self.part().fields.codecs[0]).and_then(TokensCodec::stored_eos);
        open(files, self.has_labels(), eos, self.part().shards.options.progress, cancel)
    }
}
