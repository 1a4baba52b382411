//! Decodes one column of a record batch, by describing it as a batch of its own.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_ipc::reader::read_record_batch;
use arrow_ipc::{
    BodyCompression, BodyCompressionArgs, Buffer, CompressionType, FieldNode, MetadataVersion, RecordBatch,
    RecordBatchArgs,
};
use arrow_schema::{DataType, Schema};
use feedline_core::{Limit, memory};
use flatbuffers::FlatBufferBuilder;

use crate::columnar::{DecodeSpan, Span};

pub(super) type Dictionaries = Arc<HashMap<i64, ArrayRef>>;

/// What a record batch's message says of one column.
#[derive(Default)]
pub(super) struct ColumnParts {
    nodes: Vec<FieldNode>,
    buffers: Vec<Buffer>,
    variadic_counts: Vec<i64>,
}

pub(super) struct Batch {
    pub columns: Vec<ColumnParts>,
    pub codec: Option<CompressionType>,
    pub version: MetadataVersion,
    pub dictionaries: Dictionaries,
}

pub(super) struct BatchDecoder {
    pub schema: Schema,
    pub batches: Vec<Batch>,
}

impl ColumnParts {
    /// Shares the parts of `batch` out among the columns of `schema`. It is `None` if there are too few.
    pub fn of(batch: &RecordBatch, schema: &Schema) -> Option<Vec<Self>> {
        let mut nodes = batch.nodes()?.iter().copied();
        let (mut buffers, mut counts) =
            (batch.buffers()?.iter().copied(), batch.variadicBufferCounts().into_iter().flatten());
        let column = |kind| {
            let mut parts = Self::default();
            parts.take(kind, &mut nodes, &mut buffers, &mut counts).map(|()| parts)
        };
        schema.fields().iter().map(|field| field.data_type()).map(column).collect()
    }

    fn take(
        &mut self,
        kind: &DataType,
        nodes: &mut dyn Iterator<Item = FieldNode>,
        buffers: &mut dyn Iterator<Item = Buffer>,
        counts: &mut dyn Iterator<Item = i64>,
    ) -> Option<()> {
        let layout = arrow_data::layout(kind);
        self.nodes.push(nodes.next()?);
        let variadic = if layout.variadic {
            counts.next().inspect(|&count| self.variadic_counts.push(count))?
        } else {
            0
        };
        for _ in 0..(layout.buffers.len() + usize::from(layout.can_contain_null_mask))
            .checked_add(variadic.try_into().ok()?)?
        {
            self.buffers.push(buffers.next().filter(|buffer| buffer.offset() >= 0 && buffer.length() >= 0)?);
        }
        let children: Vec<_> = match kind {
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::FixedSizeList(item, _)
            | DataType::Map(item, _)
            | DataType::ListView(item)
            | DataType::LargeListView(item) => vec![item],
            DataType::Struct(fields) => fields.iter().collect(),
            DataType::Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
            DataType::RunEndEncoded(ends, values) => vec![ends, values],
            _ => Vec::new(),
        };
        children.into_iter().try_for_each(|child| self.take(child.data_type(), nodes, buffers, counts))
    }

    /// The bytes of the batch's body that hold the column, if it has any.
    pub fn range(&self) -> Option<Range<u64>> {
        let filled = self.buffers.iter().filter(|buffer| buffer.length() > 0);
        let ranges =
            filled.map(|buffer| buffer.offset() as u64..buffer.offset() as u64 + buffer.length() as u64);
        ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }
}

impl DecodeSpan for BatchDecoder {
    fn decode(&self, column: usize, span: &Span, stored: &[u8], limit: u64) -> Result<ArrayRef, String> {
        let Batch { columns, codec, version, dictionaries } = &self.batches[span.group];
        let (parts, mut builder) = (&columns[column], FlatBufferBuilder::new());
        let start = parts.range().map_or(0, |range| range.start as i64);
        let moved = |buffer: &Buffer| {
            Buffer::new(if buffer.length() > 0 { buffer.offset() - start } else { 0 }, buffer.length())
        };
        let buffers: Vec<_> = parts.buffers.iter().map(moved).collect();
        if codec.is_some() {
            // A compressed buffer starts with its full size.
            let sizes = buffers
                .iter()
                .filter(|buffer| buffer.length() > 0)
                .filter_map(|buffer| stored.get(buffer.offset() as usize..)?.first_chunk());
            let size =
                sizes.fold(0, |sum: u64, size| sum.saturating_add(i64::from_le_bytes(*size).max(0) as u64));
            (size <= limit)
                .then_some(())
                .ok_or_else(|| format!("their size is {}", Limit::INFLATED_BYTES.exceeded(limit)))?;
            memory::check(size as usize)?;
        }
        let arguments = RecordBatchArgs {
            length: (span.rows.end - span.rows.start) as i64,
            nodes: Some(builder.create_vector(&parts.nodes)),
            buffers: Some(builder.create_vector(&buffers)),
            compression: codec.map(|codec| {
                BodyCompression::create(&mut builder, &BodyCompressionArgs { codec, ..Default::default() })
            }),
            variadicBufferCounts: Some(builder.create_vector(&parts.variadic_counts)),
        };
        let root = RecordBatch::create(&mut builder, &arguments);
        builder.finish_minimal(root);
        let batch =
            flatbuffers::root::<RecordBatch>(builder.finished_data()).map_err(|error| error.to_string())?;
        let schema = Arc::new(Schema::new([self.schema.fields()[column].clone()]));
        let decoded = read_record_batch(&stored.into(), batch, schema, dictionaries, None, version);
        decoded.map(|batch| batch.column(0).clone()).map_err(|error| error.to_string())
    }
}
