//! Decodes some pages of a column as though they were a file's only ones.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Fields;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Compression;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::SerializedPageReader;

use crate::columnar::{DecodeSpan, Span};

pub(super) struct PageDecoder {
    /// It has no row groups, whose descriptions would take much memory.
    pub metadata: ParquetMetaData,
    /// The types to decode to.
    pub fields: Fields,
    /// For each column of spans, the leaves of the schema that it holds.
    pub leaves: Vec<Range<usize>>,
    /// For each row group, the stored bytes and the codec of each leaf.
    pub chunks: Vec<Vec<(Range<u64>, Compression)>>,
}

impl DecodeSpan for PageDecoder {
    fn decode(&self, column: usize, span: &Span, stored: &[u8], _limit: u64) -> Result<ArrayRef, String> {
        let decode = || {
            let schema = self.metadata.file_metadata().schema_descr();
            let mask = ProjectionMask::leaves(schema, self.leaves[column].clone());
            let levels = parquet_to_arrow_field_levels(schema, mask, Some(&self.fields))?;
            let pages = Pages { decoder: self, span, stored: Bytes::copy_from_slice(stored) };
            let batch =
                ParquetRecordBatchReader::try_new_with_row_groups(&levels, &pages, pages.num_rows(), None)?
                    .next();
            Ok(batch.ok_or(ParquetError::General("they hold no rows".into()))??.column(0).clone())
        };
        decode().map_err(|error: ParquetError| error.to_string())
    }
}

struct Pages<'a> {
    decoder: &'a PageDecoder,
    span: &'a Span,
    stored: Bytes,
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

impl RowGroups for Pages<'_> {
    fn num_rows(&self) -> usize {
        (self.span.rows.end - self.span.rows.start) as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let ((chunk, codec), held) = (&self.decoder.chunks[self.span.group][leaf], &self.span.stored);
        let [start, end] =
            [chunk.start, chunk.end].map(|offset| (offset.clamp(held.start, held.end) - held.start) as i64);
        let part = ColumnChunkMetaData::builder(self.metadata().file_metadata().schema_descr().column(leaf))
            .set_compression(*codec)
            .set_data_page_offset(start)
            .set_total_compressed_size(end - start)
            .build()?;
        let reader = SerializedPageReader::new(Arc::new(self.stored.clone()), &part, self.num_rows(), None)?;
        Ok(Box::new(OneChunk(Some(Box::new(reader)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::empty())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.decoder.metadata
    }
}
