//! Writes one `.bin` with its `.idx`, and with its labels if it has any.

use feedline_core::{Cancel, DType, ErrorKind, Result};
use feedline_formats::tokens::{LABELS_ENDING, index_bytes};
use feedline_store::{FileWriter, Location, Store};
use xxhash_rust::xxh3::Xxh3;

pub(super) struct TokenFiles {
    /// Their name without an ending.
    stem: Location,
    dtype: DType,
    ids: FileWriter,
    labels: Option<FileWriter>,
    lengths: Vec<i32>,
    /// If there is one, it is fed all that is written.
    pub hasher: Option<Xxh3>,
}

impl TokenFiles {
    /// The file that exists only once all of them do.
    pub fn last_of(stem: &Location) -> Location {
        stem.with_suffix(".bin")
    }

    pub fn new(store: &Store, stem: Location, dtype: DType, has_labels: bool) -> Result<Self> {
        let labels =
            has_labels.then(|| FileWriter::new(store, stem.with_suffix(&format!(".{LABELS_ENDING}"))));
        let (ids, labels) = (FileWriter::new(store, Self::last_of(&stem))?, labels.transpose()?);
        Ok(Self { stem, dtype, ids, labels, lengths: Vec::new(), hasher: None })
    }

    /// Appends documents of these `lengths`. `labels` has an `i32` for each id, or is empty.
    pub fn write(
        &mut self,
        ids: &[u8],
        labels: &[u8],
        lengths: impl Iterator<Item = usize>,
        cancel: &Cancel,
    ) -> Result<()> {
        let too_long =
            |_| ErrorKind::Data.at(&self.stem, "a document has 2**31 tokens or more. Cut it into several");
        for length in lengths {
            self.lengths.push(length.try_into().map_err(too_long)?);
        }
        self.hasher
            .iter_mut()
            .for_each(|hasher| [ids, labels].into_iter().for_each(|bytes| hasher.update(bytes)));
        self.labels.iter_mut().try_for_each(|file| file.write(labels, cancel))?;
        self.ids.write(ids, cancel)
    }

    /// Publishes the files. Returns the numbers of their documents and tokens, and any hash of them.
    pub fn commit(mut self, store: &Store, cancel: &Cancel) -> Result<([u64; 2], u128)> {
        let (index, mut file) =
            (index_bytes(self.dtype, &self.lengths), FileWriter::new(store, self.stem.with_suffix(".idx"))?);
        self.hasher.iter_mut().for_each(|hasher| hasher.update(&index));
        file.write(&index, cancel)?;
        let counts = [self.lengths.len() as u64, self.ids.size() / self.dtype.size() as u64];
        self.labels.into_iter().chain([file, self.ids]).try_for_each(|file| file.commit(cancel).map(drop))?;
        Ok((counts, self.hasher.map_or(0, |hasher| hasher.digest128())))
    }
}
