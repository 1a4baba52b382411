//! Rows of whole documents. The stream is cut into chunks, and each chunk's documents are fitted into rows of its own.
//!
//! A row thus reads from one small part of the stream, and only the number of each chunk's rows has to be kept.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use feedline_core::{Cancel, ErrorKind, PerProcess, Result, lock, map_in_parallel, progress};
use feedline_order::{Fitter, hash};

use super::stream::{Span, Stream};
use crate::cache::Entry;

/// The rows of a chunk. Its last is half empty on average, which is the padding that chunks cost.
const CHUNK_ROWS: u64 = 128;
/// The chunks that a thread counts at a time. With more than this in all, the counts are kept in the cache.
const CHUNKS_AT_ONCE: u64 = 256;
/// The documents of the chunks whose rows are kept.
const KEPT_DOCUMENTS: usize = 1 << 21;

type Rows = Arc<Vec<Vec<Span>>>;

#[derive(Default)]
struct Kept {
    /// By chunk and round.
    rows: HashMap<[u64; 2], Rows>,
    documents: usize,
}

pub(super) struct Fitted {
    length: u32,
    /// The first row of each chunk, and then the number of rows.
    first_rows: Vec<u64>,
    kept: PerProcess<Mutex<Kept>>,
}

/// The tokens of a chunk. They leave half a row spare, so that a close fit needs no further row.
fn chunk_tokens(length: u32) -> u64 {
    CHUNK_ROWS * u64::from(length) - u64::from(length / 2)
}

/// Calls `visit` with each document that starts in `chunk`. One that is longer than a row counts as several.
fn each_document(stream: &Stream, length: u32, chunk: u64, mut visit: impl FnMut(Span)) -> Result<()> {
    let (size, length) = (chunk_tokens(length), u64::from(length));
    // What starts in the chunk ends within a row of it.
    let (mut place, end) = (chunk * size, (chunk + 1) * size);
    stream.each_within(place..end + length, |first, Span { shard, tokens }| {
        let mut start = if first == tokens.start {
            first
        } else {
            first + (tokens.start - first).next_multiple_of(length)
        };
        while start < tokens.end && place + (start - tokens.start) < end {
            visit(Span { shard, tokens: start..tokens.end.min(start + length) });
            start += length;
        }
        place += tokens.end - tokens.start;
    })
}

fn count_rows(stream: &Stream, length: u32, chunks: u64, cancel: &Cancel) -> Result<Vec<u32>> {
    let bar = progress::samples(stream.shards.options.progress, "fitting", stream.shards.len());
    let firsts: Vec<_> = (0..chunks).step_by(CHUNKS_AT_ONCE as usize).collect();
    let counts = map_in_parallel(&firsts, cancel, |&first| {
        let (mut fitter, mut lengths) = (Fitter::new(length), Vec::new());
        let count = |chunk| {
            lengths.clear();
            each_document(stream, length, chunk, |span| {
                lengths.push((span.tokens.end - span.tokens.start) as u32)
            })?;
            bar.inc(lengths.len() as u64);
            cancel.check().map(|()| fitter.count(&lengths) as u32)
        };
        (first..chunks.min(first + CHUNKS_AT_ONCE)).map(count).collect::<Result<Vec<_>>>()
    })?;
    Ok(counts.concat())
}

impl Fitted {
    /// `selection` tells the stream from others of the same files.
    pub fn new(stream: &Stream, length: u32, selection: u64, cancel: &Cancel) -> Result<Self> {
        let (chunks, shards) = (stream.tokens.div_ceil(chunk_tokens(length)), &stream.shards);
        let files = (0..shards.list.len()).map(|shard| &stream.file(shard).object);
        let files: Vec<_> =
            files.map(|file| (shards.store.full_name(&file.location).ok(), &file.version)).collect();
        let entry =
            (chunks > CHUNKS_AT_ONCE).then(|| Entry::new("fit", &(files, shards.digest, selection, length)));
        let counts = match entry.as_ref().and_then(|entry| entry.open::<()>()?.1.read()) {
            Some(bytes) => bytes.as_chunks().0.iter().map(|&count| u32::from_le_bytes(count)).collect(),
            // Without the cache, the next opening only takes as long as this one.
            None => count_rows(stream, length, chunks, cancel).inspect(|counts| {
                entry.iter().for_each(|entry| _ = entry.save(&(), &[bytemuck::cast_slice(counts)]))
            })?,
        };
        let mut first_rows = vec![0];
        counts.iter().for_each(|&count| first_rows.push(first_rows[first_rows.len() - 1] + u64::from(count)));
        Ok(Self { length, first_rows, kept: PerProcess::new() })
    }

    pub fn rows(&self) -> u64 {
        self.first_rows[self.first_rows.len() - 1]
    }

    fn rows_of(&self, stream: &Stream, chunk: u64, round: u64) -> Result<Rows> {
        let kept = self.kept.get_or(Mutex::default);
        if let Some(rows) = lock(kept).rows.get(&[chunk, round]) {
            return Ok(rows.clone());
        }
        let mut documents = Vec::new();
        each_document(stream, self.length, chunk, |span| documents.push(span))?;
        let lengths: Vec<_> =
            documents.iter().map(|span| (span.tokens.end - span.tokens.start) as u32).collect();
        let rows = Fitter::new(self.length).rows(&lengths, (round > 0).then(|| hash(&[round, chunk])));
        let rows: Rows =
            Arc::new(rows.iter().map(|row| row.iter().map(|&at| documents[at].clone()).collect()).collect());
        let mut kept = lock(kept);
        if kept.documents > KEPT_DOCUMENTS {
            *kept = Kept::default();
        }
        kept.documents += documents.len();
        kept.rows.insert([chunk, round], rows.clone());
        Ok(rows)
    }

    /// Calls `visit` with each document of `row`.
    pub fn each_in_row(&self, stream: &Stream, row: u64, round: u64, visit: impl FnMut(Span)) -> Result<()> {
        let chunk = self.first_rows.partition_point(|&first| first <= row) - 1;
        let rows = self.rows_of(stream, chunk as u64, round)?;
        if rows.len() as u64 != self.first_rows[chunk + 1] - self.first_rows[chunk] {
            let problem =
                "an index has changed since its rows were counted. Delete fit-v1 in the cache folder";
            return Err(ErrorKind::Storage.at(&stream.shards.list[0].location, problem));
        }
        rows[(row - self.first_rows[chunk]) as usize].iter().cloned().for_each(visit);
        Ok(())
    }
}
