//! Tokenises a dataset's samples, a run of them for each file.

use std::ops::Range;
use std::sync::Arc;

use feedline_core::{Cancel, Column, DType, ErrorKind, Ragged, Result, progress};
use feedline_formats::tokens::part_name;
use feedline_store::{Location, Store};
use indicatif::ProgressBar;

use super::files::TokenFiles;
use crate::batch::Batch;
use crate::dataset::{Dataset, Part};
use crate::fields::set::FieldSet;
use crate::fields::tokens::TokensCodec;
use crate::loader::{BatchSize, Loader, LoaderOptions, OnError, Poll};

/// Data is cut into files of this size, so that ranks can share it, until there are so many. Then the files grow, up to a limit.
const SMALLEST_FILE: u64 = 64 << 20;
const USUAL_FILES: u64 = 64;
const LARGEST_FILE: u64 = 4 << 30;
/// The stored bytes of a batch, for each thread.
const BATCH_BYTES: u64 = 1 << 20;

pub(crate) struct Tokenizing {
    /// Its fields are the ids and any labels, as they will be stored.
    part: Part,
    pub dtype: DType,
    pub files: u64,
    pub threads: Option<u64>,
    pub skips_bad_samples: bool,
    /// The error of each sample that has been left out.
    pub skipped: Vec<String>,
    bar: ProgressBar,
}

impl Tokenizing {
    /// The fields of `part` at the indexes `ids` and `labels` must be tokens.
    pub fn new(part: &Part, ids: usize, labels: Option<usize>) -> Result<Self> {
        let codec = |at: usize| {
            let codec = part.fields.codecs.get(at).and_then(TokensCodec::of);
            codec
                .cloned()
                .ok_or_else(|| ErrorKind::Argument.error("there is no Tokens field to tokenise. Add one"))
        };
        let (dtype, chosen) = (codec(ids)?.narrowest(), [ids].into_iter().chain(labels));
        let mut codecs = Vec::new();
        for (at, dtype) in chosen.clone().zip([dtype, DType::Int32]) {
            let mut codec = codec(at)?;
            codec.dtype = dtype;
            codecs.push(Arc::new(codec) as _);
        }
        let fields = FieldSet {
            codecs,
            ..FieldSet::unchecked(chosen.map(|at| part.fields.fields[at].clone()).collect())?
        };
        let bytes = part.extent().bytes;
        Ok(Self {
            part: Part { fields, ..part.clone() },
            dtype,
            files: (bytes / SMALLEST_FILE)
                .min(USUAL_FILES)
                .max(bytes / LARGEST_FILE)
                .clamp(1, part.len().max(1)),
            threads: None,
            skips_bad_samples: false,
            skipped: Vec::new(),
            bar: progress::samples(part.shards.options.progress, "tokenising", part.len()),
        })
    }

    pub fn part(&self) -> &Part {
        &self.part
    }

    pub fn has_labels(&self) -> bool {
        self.part.fields.len() > 1
    }

    fn samples_of(&self, file: u64) -> Range<u64> {
        let edge = |file| (u128::from(self.part.len()) * u128::from(file) / u128::from(self.files)) as u64;
        edge(file)..edge(file + 1)
    }

    fn stem(&self, folder: &Location, file: u64) -> Location {
        folder.child(part_name(file, self.files).as_bytes())
    }

    /// The `.bin` of file number `file` in `folder`. Once that exists, the file is whole.
    pub fn target(&self, folder: &Location, file: u64) -> Location {
        TokenFiles::last_of(&self.stem(folder, file))
    }

    /// Counts a file that was there already, or that another process makes.
    pub fn pass_over(&self, file: u64) {
        self.bar.inc(self.samples_of(file).count() as u64);
    }

    /// Writes file number `file` into `folder`, and returns the numbers of its documents and tokens.
    pub fn write(
        &mut self,
        store: &Store,
        folder: &Location,
        file: u64,
        cancel: &Cancel,
    ) -> Result<[u64; 2]> {
        let mut files = TokenFiles::new(store, self.stem(folder, file), self.dtype, self.has_labels())?;
        self.fill(&mut files, self.samples_of(file), cancel)?;
        Ok(files.commit(store, cancel)?.0)
    }

    pub(super) fn fill(
        &mut self,
        files: &mut TokenFiles,
        samples: Range<u64>,
        cancel: &Cancel,
    ) -> Result<()> {
        let data = Dataset {
            parts: [self.part.with_selection(samples.map(|at| self.part.stored(at)).collect())].into(),
        };
        let threads = self.threads.unwrap_or(crate::ranks::share_of_cores() as u64);
        let mut options = LoaderOptions::new(BatchSize::PerRank(
            threads * (BATCH_BYTES / data.sample_bytes()).clamp(1, 1024),
        ));
        (options.rank, options.world_size, options.threads, options.prefetch) =
            (Some(0), Some(1), Some(threads), Some(3));
        if self.skips_bad_samples {
            (options.on_error, options.max_skipped) = (OnError::Skip, Some(u64::MAX));
        }
        let loader = Loader::new(data, options)?;
        let pass = loader.pass();
        loop {
            cancel.check()?;
            match pass.poll(Cancel::INTERVAL)? {
                Poll::Ready(batch) => {
                    write_batch(files, &batch, loader.dataset(), cancel)?;
                    self.skipped.extend(batch.skipped().map(|skipped| skipped.error.clone()));
                    self.bar.inc(batch.rows() as u64);
                    pass.commit(&batch)?;
                }
                Poll::Pending => {}
                Poll::Done => return Ok(()),
            }
        }
    }
}

/// Writes the rows of `batch` that are no substitutes.
fn write_batch(files: &mut TokenFiles, batch: &Batch, data: &Dataset, cancel: &Cancel) -> Result<()> {
    let ragged = |at: usize| {
        if let Some(Column::Ragged(column)) = batch.columns.get(at) { Some(column) } else { None }
    };
    let (ids, labels) = (ragged(0).expect("tokens are ragged"), ragged(1));
    if let Some(row) =
        labels.and_then(|labels| ids.lengths().zip(labels.lengths()).position(|(one, other)| one != other))
    {
        return Err(
            ErrorKind::Data.at(data.describe(batch, row), "it has not one label for each token. Mend it")
        );
    }
    fn bytes<'a>(Ragged { values, offsets, .. }: &'a Ragged, rows: &Range<usize>) -> &'a [u8] {
        &values.bytes()
            [offsets[rows.start] * values.dtype().size()..offsets[rows.end] * values.dtype().size()]
    }
    let mut start = 0;
    for run in batch.origins.split(|origin| origin.attempt.is_some()) {
        let rows = start..start + run.len();
        let lengths = ids.lengths().skip(start).take(run.len());
        files.write(bytes(ids, &rows), labels.map_or(&[], |labels| bytes(labels, &rows)), lengths, cancel)?;
        start = rows.end + 1;
    }
    Ok(())
}

impl Dataset {
    /// The part whose samples are documents.
    pub(super) fn only_part(&self) -> Result<&Part> {
        let problem = match &self.parts[..] {
            [part] if part.packed.is_some() => "it is packed already. Pack its documents instead",
            [part] if part.is_plain() => return Ok(part),
            _ => {
                "a mix or a resampled dataset has other documents in each epoch. Tokenise or pack each dataset, and then mix them"
            }
        };
        Err(ErrorKind::Argument.error(problem))
    }
}
