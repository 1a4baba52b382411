//! Finds where a column chunk can be cut into parts that decode by themselves: by its page index, or by its pages' headers.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use feedline_core::{Error, Result, map_in_parallel, quietly};
use feedline_store::Object;
use parquet::basic::{Encoding, PageType};
use parquet::column::page::PageReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use crate::context::Context;

/// Smaller pages are joined.
const SMALLEST_PART: u64 = 128 << 10;
/// A smaller chunk with no page index is not worth a request for each page's header.
const SMALLEST_SCANNED: i64 = 4 << 20;

/// The row within its group, and the offset in the file, at which a page starts.
pub(super) type Cut = (u64, u64);

/// The stored bytes of a chunk. They are empty if its numbers are not valid.
pub(super) fn stored_range(chunk: &ColumnChunkMetaData) -> Range<u64> {
    // Some writers give 0 for a dictionary that is not there, and others for data that is not.
    let offsets = [chunk.dictionary_page_offset().unwrap_or(0), chunk.data_page_offset()];
    let start = offsets.into_iter().filter(|&offset| offset > 0).min().unwrap_or(0) as u64;
    start..start + chunk.compressed_size().max(0) as u64
}

/// For each chunk of each row group, where its parts after the first start.
pub(super) fn find_cuts(
    context: &Context,
    object: &Object,
    metadata: &ParquetMetaData,
) -> Result<Vec<Vec<Cut>>> {
    let groups = metadata.row_groups().iter();
    let chunks: Vec<_> = groups
        .flat_map(|group| group.columns().iter().map(|chunk| (chunk, group.num_rows() as u64)))
        .collect();
    // Pages that need the dictionary stay with it. They come first, and the count says how far they go.
    let tied_pages = |chunk: &ColumnChunkMetaData| {
        dictionary_pages(chunk).filter(|_| chunk.compressed_size() as u64 >= 2 * SMALLEST_PART)
    };
    let index_of = |chunk: &ColumnChunkMetaData| {
        tied_pages(chunk)
            .and(chunk.offset_index_range())
            .filter(|range| range.start < range.end && range.end <= object.size)
    };
    let all = chunks
        .iter()
        .filter_map(|(chunk, _)| index_of(chunk))
        .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
        .unwrap_or(0..0);
    let indexes = context.read_range(object, all.clone())?;
    let cuts_of = |&(chunk, rows): &(&ColumnChunkMetaData, u64)| {
        let Some(tied) = tied_pages(chunk) else { return Ok(Vec::new()) };
        let pages = match index_of(chunk) {
            Some(range) => {
                indexed_pages(&indexes[(range.start - all.start) as usize..(range.end - all.start) as usize])
            }
            None if chunk.uncompressed_size() >= SMALLEST_SCANNED => {
                scanned_pages(context, object, chunk, rows)?
            }
            None => None,
        };
        let (stored, mut cuts, mut last) = (stored_range(chunk), Vec::new(), (0, stored_range(chunk).start));
        for page @ (row, offset) in pages.unwrap_or_default().into_iter().skip(tied.max(1)) {
            if (last.0 + 1..rows).contains(&row) && (last.1 + SMALLEST_PART..stored.end).contains(&offset) {
                cuts.push(page);
                last = page;
            }
        }
        Ok(cuts)
    };
    let needs_requests = chunks.iter().any(|(chunk, _)| {
        tied_pages(chunk).is_some()
            && index_of(chunk).is_none()
            && chunk.uncompressed_size() >= SMALLEST_SCANNED
    });
    if needs_requests {
        map_in_parallel(&chunks, context.cancel, cuts_of)
    } else {
        chunks.iter().map(cuts_of).collect()
    }
}

/// The number of the chunk's data pages that need its dictionary. It is `None` if all do, or if that is not recorded.
fn dictionary_pages(chunk: &ColumnChunkMetaData) -> Option<usize> {
    let is_tied = |encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
    if !chunk.encodings().any(is_tied) {
        return Some(0);
    }
    let data =
        chunk.page_encoding_stats()?.iter().filter(|pages| pages.page_type != PageType::DICTIONARY_PAGE);
    let (tied, free): (Vec<_>, Vec<_>) = data.partition(|pages| is_tied(pages.encoding));
    free.iter()
        .any(|pages| pages.count > 0)
        .then(|| tied.iter().map(|pages| pages.count.max(0) as usize).sum())
}

fn indexed_pages(index: &[u8]) -> Option<Vec<Cut>> {
    let index = quietly(|| decode_offset_index(index).ok())??;
    Some(
        index.page_locations().iter().map(|page| (page.first_row_index as u64, page.offset as u64)).collect(),
    )
}

/// `None` if a header is damaged, or does not tell its page's rows.
fn scanned_pages(
    context: &Context,
    object: &Object,
    chunk: &ColumnChunkMetaData,
    rows: u64,
) -> Result<Option<Vec<Cut>>> {
    let headers =
        Arc::new(Headers { context, object, last_offset: AtomicU64::new(0), failure: Arc::default() });
    let is_flat = chunk.column_descr().max_rep_level() == 0;
    let scan = || {
        let (mut reader, mut pages, mut row) =
            (SerializedPageReader::new(headers.clone(), chunk, rows as usize, None).ok()?, Vec::new(), 0);
        while let Some(page) = reader.peek_next_page().ok()? {
            if !page.is_dict {
                pages.push((row, headers.last_offset.load(Ordering::Relaxed)));
                row += page.num_rows.or(page.num_levels.filter(|_| is_flat))? as u64;
            }
            reader.skip_next_page().ok()?;
        }
        (row == rows).then_some(pages)
    };
    let pages = quietly(scan).flatten();
    headers.failure.get().cloned().map_or(Ok(pages), Err)
}

/// Serves the library's reads of page headers, and notes where the last one began.
struct Headers<'a> {
    context: &'a Context<'a>,
    object: &'a Object,
    last_offset: AtomicU64,
    /// A failure of the store, which must not pass for damage.
    failure: Arc<OnceLock<Error>>,
}

struct Stream<'a> {
    context: &'a Context<'a>,
    object: &'a Object,
    offset: u64,
    failure: Arc<OnceLock<Error>>,
}

impl Length for Headers<'_> {
    fn len(&self) -> u64 {
        self.object.size
    }
}

impl<'a> ChunkReader for Headers<'a> {
    type T = BufReader<Stream<'a>>;

    fn get_read(&self, offset: u64) -> Result<Self::T, ParquetError> {
        self.last_offset.store(offset, Ordering::Relaxed);
        let Self { context, object, .. } = *self;
        Ok(BufReader::with_capacity(4096, Stream { context, object, offset, failure: self.failure.clone() }))
    }

    fn get_bytes(&self, _start: u64, _length: usize) -> Result<Bytes, ParquetError> {
        Err(ParquetError::General("only headers are read".into()))
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let range = self.offset.min(self.object.size)..self.object.size.min(self.offset + out.len() as u64);
        let bytes = self
            .context
            .read_range(self.object, range)
            .map_err(|error| io::Error::other(self.failure.get_or_init(|| error).clone()))?;
        out[..bytes.len()].copy_from_slice(&bytes);
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }
}
